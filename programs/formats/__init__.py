"""Other codes' files: gauge configurations, images, matrices, vectors and arrays."""
