"""Count the work of a task that does not compile, on a *sketch*: a trace that is never run.

A sketch drops the task's side effects, and has a made-up value wherever the real one is not known.
"""
