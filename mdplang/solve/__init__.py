"""Dynamic programming: from arrays to values and a policy, with bounds that the checker can verify."""

from mdplang.solve.driver import ChainMemory, bound_chain, evaluate, optimise
from mdplang.solve.stopping import Estimate, Optimum

__all__ = ["ChainMemory", "Estimate", "Optimum", "bound_chain", "evaluate", "optimise"]
