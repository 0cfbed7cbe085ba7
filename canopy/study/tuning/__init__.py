"""The search for the settings with which a program takes the least emulated time."""
