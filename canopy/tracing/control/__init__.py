"""Control flow under trace: `if`s that merge, early exits, lookups and `site.retry`."""
