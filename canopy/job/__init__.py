"""A job: it gives each sweep to an engine, commits it, and accounts for it."""
