"""A result as one web page that needs no other file. Its scripts and style are in `assets/`."""
