"""Machine files: their keys, how they are read, changed and written, and `Machine`."""
