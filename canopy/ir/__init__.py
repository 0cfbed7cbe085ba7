"""The IR: one site's task as typed scalar operations, with the tools that work on it."""
