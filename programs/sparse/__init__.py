"""What the irregular programs share: sparse matrices and random requests."""
