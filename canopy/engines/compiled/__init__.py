"""The compiled engine: it runs a traced task as a kernel, and finds its schedule by inspection."""
