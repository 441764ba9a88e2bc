"""The planner for explicit models. It proposes a policy, multipliers and value bounds, and proves nothing itself."""

from mdplang.planning.lexicographic import Checked, plan_and_check
from mdplang.planning.unconstrained import Unconstrained, solve_unconstrained

__all__ = ["Checked", "Unconstrained", "plan_and_check", "solve_unconstrained"]
