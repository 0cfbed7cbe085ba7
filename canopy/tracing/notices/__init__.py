"""Find in a trace what is allowed, but is seldom what the user meant."""
