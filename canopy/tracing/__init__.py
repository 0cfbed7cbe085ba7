"""From a task to a `Trace`: its program in the IR, what it asks of a machine, and its guard.

`cache` is the way in. `attempts` runs the task in a mirror (`capture/`), on stand-ins (`values/`)
whose every use has a rule (`rules/`), through each of its branches (`control/`).
`stored/` keeps traces for later processes.
"""
