"""What each operator, and each function of NumPy's or Python's, adds to the graph."""
