"""What a traced task holds in place of numbers, arrays, fields and objects."""
