"""Closed-form models of time and energy, for machines of any size: docs/reference/models.md."""

from canopy.base.hardware import allreduce, cg, energy, fft, read_chain, restart

__all__ = ["allreduce", "cg", "energy", "fft", "read_chain", "restart"]
