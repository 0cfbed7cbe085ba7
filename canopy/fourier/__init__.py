"""`canopy.fft`: a library transforms whole lines, which transposes bring together."""
