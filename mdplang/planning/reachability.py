"""The best probability of one formula, where nothing else is asked and the formula is settled only as runs end.

That is a stationary problem on the model as it stands, so one solve gives the policy and both bounds.
"""

from collections.abc import Iterator
from typing import cast

from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.proposal import StationaryOptimal
from mdplang.mdp import Floats, Indices, Mdp, graph
from mdplang.policy.plan import Plan
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.objectives import Event
from mdplang.solve import ChainSolver, driver, topological
from mdplang.solve.structure import Structure


def proposals(problem: ConstrainedMdp, tolerance: float) -> Iterator[StationaryOptimal]:
    """None on a small model, where it matters more that the run ends soonest."""
    mdp = problem.product.tail
    if len(mdp.successors) <= driver.LARGE or not problem.asks_only_for_a_probability:
        return
    structure, forms = Structure(mdp), problem.objectives[0].forms
    # The form in which an endless run is worth 0 goes first, since most such figures are far from 1.
    for form in sorted(forms, key=lambda each: bool(cast("Event", each.quantity).endless_verdict)):
        if not (worths := form.worths()):
            return
        for lower, upper in topological.attempts(structure, worths[0], tolerance, worths[1]):
            assert lower.policy is not None
            if not _is_preferred(mdp, lower.policy, worths[0]):
                return
            plan = PolicyEvaluation(problem.product, Plan.from_choices(mdp, lower.policy), ChainSolver())
            yield StationaryOptimal(plan, None, lower, upper, form)
            if abs(lower.values[mdp.start > 0]).min() > 0.5:
                break  # the complement keeps more digits
        else:
            return


def _is_preferred(mdp: Mdp, policy: Indices, final: Floats) -> bool:
    """Whether no policy that is sure to end can do as well, unless this is one."""
    ends = final[mdp.terminal]
    if (ends == ends[:1]).all():  # then all those have one figure, and where it is the best, the solver's policy ends
        return True
    if not graph.lingering(mdp, mdp.terminal, mdp.taken_by(policy)).any():
        return True
    return not graph.almost_surely_reach(mdp, mdp.terminal)[0][mdp.start > 0].all()
