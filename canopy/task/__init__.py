"""The meaning of a task, which every engine keeps: its site, draws, writes and results."""
