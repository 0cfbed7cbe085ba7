"""The actors engine: each site is a trio task, and each node an actor. It defines the meaning."""
