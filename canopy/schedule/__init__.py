"""From which site asks for what, and when, to the messages that carry it."""
