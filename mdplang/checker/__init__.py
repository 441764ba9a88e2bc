"""The only code that can say `optimal`, `infeasible` or `unbounded`. It imports no planner and no solver.

A planner hands in a `Proposal`: policies, multipliers and value bounds. `verdict.check` works out what they prove.
Whatever is costly to verify is an immutable object of this package that keeps its result, so a planner can ask
what a claim is worth before handing it in, and the work is still done once.
"""
