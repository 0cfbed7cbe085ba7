"""Closed-form models of time and energy, for machines of any size. See docs/papers/cresta.md."""

from canopy.base.hardware import allreduce, cg, energy, fft, read_chain, restart

__all__ = ["allreduce", "cg", "energy", "fft", "read_chain", "restart"]
