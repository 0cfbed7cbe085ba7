"""Expressions of fields, and the task that each statement of them stands for."""
