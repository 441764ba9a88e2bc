"""What an engine hands back: a status, proven figures and their explanations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal

from mdplang.diagnostics import Diagnostic, Span
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.policy.files import SolvedPolicy
from mdplang.policy.table import TablePolicy

if TYPE_CHECKING:
    from mdplang.symbolic.decisions import DecisionDiagram

Labelled = tuple["DecisionDiagram", Sequence[str | float]]  # with what its leaves 1, 2, ... stand for

CURVES = "the trade-off curves"  # in `Answer.unexplained`, it also says that a curve may bend between its points


class Status(StrEnum):
    OPTIMAL = "optimal"
    APPROXIMATE = "approximate"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    VIOLATED = "violated"
    UNPROVEN = "unproven"


@dataclass(frozen=True, eq=False)
class StateValues:
    """The optimum in every state, requirements aside."""

    first: Floats  # at step 0
    second: Floats  # at step 1, discounted to step 0
    relative: Floats | None = None  # for a long-run average: the bias


@dataclass(frozen=True)
class CurvePoint:
    threshold: float
    value: float
    bounds: tuple[float, float]


@dataclass(frozen=True)
class Moment:
    """One position of a run. The last one has no action."""

    state: int
    text: str  # the state, in the spec's names
    action: str | None


@dataclass(frozen=True)
class FailingRun:
    moments: tuple[Moment, ...]
    probability: float  # of this very run, under the policy that is best for the requirement


@dataclass(frozen=True)
class Deadline:
    """A change that makes the spec feasible, with the others that have `steps`, or else with all that have none."""

    asked: int
    steps: int | None  # None is no deadline at all
    threshold: Fraction


@dataclass(frozen=True)
class Visits:
    """The mean time from the last step of one visit to a recurring goal to the first step of the next."""

    goal: str
    steps: float
    bounds: tuple[float, float] | None  # None if it was sampled
    is_answer: bool = False  # `goal` is a formula such as `G(a -> F b)`, and this is how long it waits


@dataclass(frozen=True)
class Frequency:
    """The value with a visit in so many steps."""

    steps: int
    value: float
    asked: tuple[str, ...]  # the formulas with deadlines that ask for it; none, if the policy only sets out that often


@dataclass(frozen=True)
class Figure:
    """A requirement or a measure. `figure.probability` and `figure["probability"]` are the same."""

    name: str
    text: str
    kind: Literal["probability", "total", "average"]
    estimate: float | None = None  # under the returned policy, if there is one
    bounds: tuple[float, float] | None = None
    complement_bounds: tuple[float, float] | None = None  # on 1 - probability, which `bounds` cannot show near 1
    span: Span | None = None
    unconstrained: float | None = None  # under the best policy that ignores the requirements
    cancels: bool = False  # it is a total whose terms come to 0, to within the tolerance
    undefined: str | None = None  # why a policy has no such total, as when it divides by 0
    # Requirements only:
    sides: tuple[Figure, ...] = ()  # of a comparison of totals, unless they are just this figure and the threshold
    relation: Literal[">=", "<=", "max", "min"] | None = None
    threshold: float | None = None
    met: bool | None = None
    price: float | None = None  # value lost for each unit that the threshold tightens
    best: float | None = None  # the most favourable figure, for this requirement alone
    best_bounds: tuple[float, float] | None = None
    best_complement_bounds: tuple[float, float] | None = None
    curve: tuple[CurvePoint, ...] = ()  # the value at other thresholds
    visits: tuple[Visits, ...] = ()  # to the goals that the formula needs again and again
    rare: bool = False  # the optimum is only approached, by visiting them ever more rarely or later
    frequencies: tuple[Frequency, ...] = ()  # if so
    spread: tuple[float, float] | None = None  # of an average over single runs, if some miss the limit
    # Only when infeasible:
    obstacle: str | None = None  # what stands in the way of a formula about endless runs
    out_of_reach: bool = False  # no policy meets it, even alone
    deadlines: tuple[Deadline, ...] = ()
    nearest: float | None = None  # with the other figures' `nearest`, thresholds that work
    risk: float | None = None  # the least probability of failing, when it is too small to show in `best`
    risk_proven: bool = False
    failing_run: FailingRun | None = None

    @property
    def probability(self) -> float | None:
        return self.estimate if self.kind == "probability" else None

    @property
    def total(self) -> float | None:
        return self.estimate if self.kind == "total" else None

    @property
    def average(self) -> float | None:
        return self.estimate if self.kind == "average" else None

    @property
    def slack(self) -> float | None:
        if self.estimate is None or self.threshold is None:
            return None
        return self.estimate - self.threshold if self.relation == ">=" else self.threshold - self.estimate

    def __getitem__(self, key: str) -> Any:
        try:
            return getattr(self, key)
        except AttributeError:
            raise KeyError(key) from None


@dataclass(frozen=True)
class Score:
    """What one policy earns on one model."""

    value: float | None  # None if, with no discount and no horizon, the run may never end
    bounds: tuple[float, float] | None
    requirements: Mapping[str, Figure] = field(default_factory=dict)
    measures: Mapping[str, Figure] = field(default_factory=dict)
    proven: bool = True  # every figure, to the tolerance
    seconds: float = field(default=0.0, compare=False)  # to find the policy

    @property
    def meets_requirements(self) -> bool:
        bounded = (figure for figure in self.requirements.values() if figure.threshold is not None)
        return self.value is not None and all(figure.met for figure in bounded)

    def __float__(self) -> float:
        return float("nan") if self.value is None else self.value


@dataclass(frozen=True)
class PayingLoop:
    moments: tuple[Moment, ...]  # a likely cycle, back to where it began
    states: tuple[int, ...]  # all that the loop can visit
    reward_per_step: float
    paid_by: Span | None  # the reward line that pays most for it


@dataclass(frozen=True, eq=False)
class Abstracted:
    method: str  # "fluid", "distance", "minimize", "minimize within", or two of them joined by " + "
    mdp: Mdp  # the small model
    block_of_state: Indices
    exact: bool
    lifted: Score | None  # the small model's policy on the full model; None if it has no policy
    lifted_unconstrained: Score | None  # the same without the requirements; explanations only
    loss: float | None  # the optimum less the lifted value
    loss_bound: float | None

    @property
    def blocks(self) -> int:
        return self.mdp.state_count

    @property
    def lifted_value(self) -> float | None:
        return self.lifted.value if self.lifted else None


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    status: Status
    value: float | None = None
    bounds: tuple[float, float] | None = None  # hold the policy's value and the best possible; may be infinite
    policy: SolvedPolicy | None = None
    requirements: Mapping[str, Figure] = field(default_factory=dict)
    measures: Mapping[str, Figure] = field(default_factory=dict)
    tolerance: float = 1e-6
    plan_scores: tuple[Score, ...] = ()  # of each plan alone, where a coin picks among several
    alternation: float | None = None  # about the steps of one round, if a run alternates between groups of states
    policies: Mapping[str, Score] = field(default_factory=dict)  # of the spec's `policy` lines
    own_bounds: tuple[float, float] | None = None  # on the value of a lifted or single plan alone
    product_states: int | None = None  # states times formula progress, where there are requirements
    gap: float | None = None  # how far a single or lifted plan may be from the optimum
    note: str | None = None  # why the status is `unproven` or `violated`, or what leaving out endless policies changes
    explained: bool = False  # whether the figures that only explain were worked out
    unexplained: tuple[str, ...] = ()  # what `--explain` would add, such as "the curve of `safe`"
    unconstrained: Score | None = None  # the best policy that ignores the requirements
    conflict: tuple[str, ...] = ()  # a smallest set of requirements that cannot be met together
    loop: PayingLoop | None = None  # when unbounded, or when the unconstrained policy circles a paying loop
    abstraction: Abstracted | None = None
    warnings: tuple[Diagnostic, ...] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)  # "build", "abstract", "solve", "explain"
    engine: str = "explicit"
    engine_note: str | None = None  # a sentence on what was listed in place of the spec's own states
    decisions: Callable[[], Mapping[str, Labelled]] | None = None  # the "policy" and the "value", as diagrams
    method: str | None = None  # of `plan`
    sequence: tuple[str, ...] | None = None  # the actions of a conformant plan

    @property
    def table(self) -> TablePolicy | None:
        """The policy, if it is a table over the spec's own states."""
        return self.policy if isinstance(self.policy, TablePolicy) else None

    @property
    def at_fault(self) -> tuple[str, ...]:
        """Every requirement that is out of reach even alone, or else the conflict."""
        return tuple(name for name, figure in self.requirements.items() if figure.out_of_reach) or self.conflict
