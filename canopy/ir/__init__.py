"""The IR: what a task computes at one site, as typed operations on scalars.

It says nothing of lanes, messages or costs, and needs no tracer. `builder` makes a graph of
`operations`, and a `program` is a graph with its inputs and results. `verifier`, `printer`,
`interpreter` and `analysis` read one. A pass, such as `fusing`, makes one program from another.
"""
