"""A coin that is tossed once meets a limit only across many runs. These policies meet it by drawing as they go."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mdplang.answer import Status
from mdplang.checker.cycles import class_gains
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Optimal
from mdplang.checker.verdict import Verdict, check
from mdplang.interval import Accuracy
from mdplang.mdp import Indices
from mdplang.planning.frequencies import merged
from mdplang.planning.lexicographic import Checked
from mdplang.planning.occupation import step_by_step
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.objectives import Average


@dataclass(frozen=True, eq=False)
class Randomised:
    verdict: Verdict
    groups: list[Indices]  # for each end component in which the policy alternates, a product state of each group


def randomised(checked: Checked, tolerance: float) -> Randomised | None:
    """The first that is proven optimal too. None if there is no need, or none is."""
    if checked.verdict.status == Status.OPTIMAL:
        for policy, groups in _candidates(checked, tolerance):
            if (verdict := check_instead(checked, policy, tolerance)).status == Status.OPTIMAL:
                return Randomised(verdict, groups)
    return None


def check_instead(checked: Checked, policy: Mixture, tolerance: float) -> Verdict:
    """Another policy, against the bounds of the one that was proposed."""
    proposal = checked.planned.proposal
    assert isinstance(proposal, Optimal)
    ceilings = [replace(each, witness=each.witness or proposal.policy) for each in proposal.ceilings[:-1]]
    return check(checked.problem, Optimal(policy, (*ceilings, proposal.ceilings[-1])), tolerance)


def _candidates(checked: Checked, tolerance: float) -> Iterator[tuple[Mixture, list[Indices]]]:
    problem, policy, search = checked.problem, checked.verdict.policy, checked.planned.search
    proposal = checked.planned.proposal
    assert policy is not None
    found = None
    if search and isinstance(proposal, Optimal) and _varies_between_runs(problem, policy):
        value, optimum = checked.verdict.optima[-1]
        size = optimum.least_size or policy.floor(value, may_be_zero=True)
        found = merged(
            search, policy, proposal.ceilings[-1].dual, lambda worth: optimum.upper - worth <= 0.8 * tolerance * size
        )
    if found:
        policy = found.policy
        yield Mixture.of(policy.plans[0]), found.groups
    if len(policy.parts) > 1 and (found or problem.limited_costs) and (plan := step_by_step(policy)):
        yield Mixture.of(plan), found.groups if found else []
    if found and len(policy.parts) > 1:
        yield policy, found.groups


def _varies_between_runs(problem: ConstrainedMdp, policy: Mixture) -> bool:
    """Whether some runs may miss a limit on an average."""
    limits = [each for each in problem.constraints if isinstance(each.objective.quantity, Average)]
    if not limits or len(policy.parts) > 1:
        return bool(limits)
    classes, solver = policy.plans[0].classes(), policy.plans[0].solver
    return classes.count > 1 and any(
        np.any(
            class_gains(classes, each.objective.gains(classes.mdp), solver, Accuracy(1e-6 * each.size, 1e-6))[2]
            < float(each.threshold)
        )
        for each in limits
    )
