"""Sweeps whose addresses are not worth a plan, or cannot have one.

Their kernels load through each address as they compute it, and leave their changes in logs. A
second kernel notes the accesses, from which the schedule follows.
"""
