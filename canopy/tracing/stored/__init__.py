"""Traces on disk. A later process finds them without importing the tracer.

`shelf` is the way in. `packing` turns a guard and a trace into bytes, with `descriptions` in place
of the objects that the guard knows by identity.
"""
