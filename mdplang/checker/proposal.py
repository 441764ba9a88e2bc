"""What a planner may hand in. None of it is trusted."""

from dataclasses import dataclass

from mdplang.checker.bellman import Bound
from mdplang.checker.duality import DualBound, Face
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.mdp import Bools, Floats
from mdplang.problem.objectives import Objective


@dataclass(frozen=True, eq=False)
class Ceiling:
    """A bound on one objective, among the policies that do as well as the witness on the objectives before it."""

    dual: DualBound | None  # none is needed for a probability that cannot be bettered
    witness: Mixture | None = None  # by default the proposed policy
    face: Face | None = None  # if the constraints leave a probability no room to be above 0


@dataclass(frozen=True, eq=False)
class Optimal:
    policy: Mixture
    ceilings: tuple[Ceiling, ...]  # one for each objective


@dataclass(frozen=True, eq=False)
class StationaryOptimal:
    """With no constraint and no clock, the bounds of one solve prove both the policy's value and the optimum."""

    plan: PolicyEvaluation
    estimates: Floats | None
    lower: Bound | None
    upper: Bound | None
    form: Objective | None = None  # of the one probability that is asked for; by default they are on the value


@dataclass(frozen=True, eq=False)
class Infeasible:
    dual: DualBound | None  # none if the graph alone shows it
    nearest: Mixture | None = None  # misses the thresholds by the least in all


@dataclass(frozen=True, eq=False)
class Unbounded:
    loop: Bools  # the choices, in the last stage, of a recurrent class that raises an objective
    witness: Mixture  # meets the constraints, and either leaves room on each or enters the loop's end component
    ceilings: tuple[Ceiling, ...] = ()  # for the objectives before it
    refunds: tuple[
        tuple[float, Bools], ...
    ] = ()  # other loops that make up for its costs, in cycles for each of its own


@dataclass(frozen=True, eq=False)
class Undecided:
    reason: str


Proposal = Optimal | StationaryOptimal | Infeasible | Unbounded | Undecided
