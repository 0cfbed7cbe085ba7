"""From a program's name or file to a function with options, and to a run of it."""
