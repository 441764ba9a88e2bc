"""Dynamic programming: from arrays to values and a policy, with bounds that the checker can verify."""

from mdplang.solve.driver import ChainSolver, evaluate, optimise
from mdplang.solve.stopping import Estimate, Optimum

__all__ = ["ChainSolver", "Estimate", "Optimum", "evaluate", "optimise"]
