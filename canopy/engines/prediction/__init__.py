"""The prediction engine: it times a sweep, and computes no value."""
