"""The discrete-event simulator, which times a schedule on a machine."""
