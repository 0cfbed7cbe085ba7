"""From which site asks for what, and when, to the messages that carry it.

The actors log their `accesses` as they run, and the `inspector` works out the same ones without
running. Either way a `policy` then puts them into transfers, and so makes the `Schedule`.
"""
