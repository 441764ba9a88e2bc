"""Everything that can be asked of a model, and its solution."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mdplang import digits, language
from mdplang.answer import Answer, Score, StateValues
from mdplang.api import arguments
from mdplang.diagnostics import did_you_mean, fault
from mdplang.dynamics import Built, Dynamics, build
from mdplang.dynamics.labels import steps_to_fault
from mdplang.engines import explicit
from mdplang.engines.choice import list_or_minimise
from mdplang.engines.engine import Engine, Wishes
from mdplang.engines.following import state_values
from mdplang.interval import Interval
from mdplang.mdp import Bools, Floats, Label
from mdplang.planning import solve_unconstrained
from mdplang.policy.forms import Option, read_policy
from mdplang.policy.named import NamedPolicy
from mdplang.policy.table import TablePolicy
from mdplang.policy.uniform import RandomPolicy
from mdplang.results import result_json
from mdplang.solved import BaseModel, BaseSolution
from mdplang.storage import PathLike

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

    from mdplang.abstraction import Distances, ExactModel, Quotient
    from mdplang.engines.blocks import SymbolicQuotient
    from mdplang.policy import Policy
    from mdplang.routing import Hierarchy
    from mdplang.routing.model import RouteModel
    from mdplang.simulation.runs import Simulator
    from mdplang.simulation.statistics import Statistics, Trace

TOLERANCE = 1e-6

State = Mapping[str, Any] | int | str  # its variables, its index, or "x=1,y=2"


class Model(BaseModel):
    """States are enumerated when first needed, and then kept."""

    def __repr__(self) -> str:
        size = f", {self.mdp.state_count:,} states" if "built" in vars(self) else ""
        return f"Model({self.program.title!r}{size}, {len(self.program.actions):,} actions)"

    def _repr_html_(self) -> str:
        from mdplang.report.thumbnails import notebook_html

        return notebook_html(self)

    # What the model is

    @cached_property
    def dynamics(self) -> Dynamics:
        """The step function, which samples and lists outcomes without enumerating states."""
        return Dynamics(self.program)

    @property
    def actions(self) -> list[str]:
        return [action.name for action in self.program.actions]

    @property
    def policies(self) -> dict[str, NamedPolicy]:
        """Those of the spec's `policy` lines."""
        return {line.name: NamedPolicy(self.program, line) for line in self.program.policies}

    @property
    def discount(self) -> float:
        return float(self.program.discount)

    @property
    def horizon(self) -> int | None:
        return self.program.horizon

    @property
    def criterion(self) -> str | None:
        """The word of the `criterion` line, such as `"average"`, or None."""
        return self.program.criterion

    @property
    def start(self) -> Floats:
        """(S,) the distribution of the first state."""
        return self.mdp.start.copy()

    @property
    def P(self) -> list[csr_matrix]:
        """An (S, S) matrix for each action. A terminal state loops; an unavailable action repeats an available one."""
        return self._toolbox_arrays[0]

    @property
    def R(self) -> Floats:
        """(S, A) expected rewards, matching `P`."""
        return self._toolbox_arrays[1]

    @property
    def available(self) -> Bools:
        """(S, A)"""
        return self._toolbox_arrays[2]

    @property
    def labels(self) -> dict[str, Bools]:
        """The states in which each place, and each true-or-false `let`, holds."""
        return {name: self.label(condition).at_rest for name, condition in self.program.labels.items()}

    @property
    def atom_labels(self) -> tuple[Label, ...]:
        """What the requirements and measures can see of a state: their atoms, and the expressions that they average."""
        return self.problem.atom_labels

    def index(self, /, **values: Any) -> int:
        """The state with these values. Other variables keep their initial values."""
        return self.states.index(values)

    def cell_at(self, metres_x: float, metres_y: float) -> tuple[int, int]:
        """The (x, y) of the cell that holds a point of a ROS map's frame."""
        return arguments.cell_at(self.program.grid, metres_x, metres_y)

    # Solving

    def solve(
        self,
        tolerance: float = TOLERANCE,
        *,
        explain: bool | None = None,
        refine: bool = True,
        deterministic: bool = False,
        engine: str = "auto",
    ) -> Solution:
        """The best policy that meets the requirements, with proven figures.

        `explain` works out the figures that only explain; by default, as many as at most double the time.
        `refine=False` delivers the policy lifted from `clusters`. `deterministic` asks for a policy with no coin.
        `engine` is "auto", "explicit" or "symbolic".
        """
        wishes = Wishes(arguments.tolerance(tolerance), explain, refine, deterministic)
        if chosen := self.engine(arguments.engine(engine)):
            return self._solved_by(chosen, wishes)
        return Solution.of(self, *explicit.solve_problem(self.problem, *wishes), self.mdp.state_count)

    def plan(self, method: str, tolerance: float = TOLERANCE) -> Solution:
        """With "conformant", the shortest fixed `.sequence` of actions that is sure to end from every start."""
        from mdplang.engines.conformant import ConformantEngine

        if method != "conformant":
            raise fault(f"there is no method {method!r}", hint='give "conformant"')
        return self._solved_by(ConformantEngine(self.program), Wishes(arguments.tolerance(tolerance)))

    def _solved_by(self, engine: Engine, wishes: Wishes) -> Solution:
        values = cache(lambda: solve_unconstrained(self.problem, wishes.tolerance).values)
        return Solution.of(self, replace(engine.solve(wishes), engine=engine.name), values, engine.state_count)

    def evaluate(self, policy: Any, tolerance: float = TOLERANCE, *, engine: str = "auto") -> Evaluation:
        """The proven figures of a solved or named policy, a route, an array of actions or chances, or a function."""
        given, tolerance = self._policy(policy), arguments.tolerance(tolerance)
        chosen = self.engine(arguments.engine(engine))
        score = chosen and chosen.evaluate(given, tolerance)
        if isinstance(given, RandomPolicy) and not score:
            given = self._policy(given.chances(self.mdp))
        return Evaluation.of(score or explicit.evaluate_policy(self.problem, given, tolerance), self, given, tolerance)

    def simulate(self, policy: Any, episodes: int = 1000, seed: int = 0, steps: int | None = None) -> Statistics:
        """Means over seeded runs of any policy, with confidence intervals. A run is cut after `steps`."""
        from mdplang.simulation.statistics import sample_statistics

        given, episodes = self._policy(policy), arguments.count(episodes, "episodes")
        on_arrays = "built" in vars(self) and isinstance(given, TablePolicy)  # which is several times as quick
        return sample_statistics(self._sampler(on_arrays), given, episodes, seed, steps)

    def trace(self, policy: Any, seed: int = 0, steps: int | None = None) -> Trace:
        """One seeded run of any policy, step by step."""
        from mdplang.simulation.statistics import sample_trace

        return sample_trace(self._sampler(on_arrays=False), self._policy(policy), seed, steps)

    def _policy(self, given: Any) -> Policy | Option:
        if isinstance(given, Solution) and given.policy is None:
            raise fault(f"the solution is {given.status}, so it has no policy", hint="its report says why")
        policy = given.policy if isinstance(given, Solution) else given
        return read_policy(policy, self.program, lambda: (self.mdp, self.states))

    def _sampler(self, on_arrays: bool) -> Simulator:
        from mdplang.simulation.runs import Simulator

        return self.simulator() if on_arrays or not self.program.rules else Simulator.of_step_function(self.program)

    def best(self, name: str, tolerance: float = TOLERANCE, *, engine: str = "auto") -> Interval:
        """The most favourable figure that any policy gives one requirement or measure alone."""
        questions = {question.name: question for question in reversed(self.program.questions)}
        if name not in questions:
            raise fault(f"there is no requirement or measure `{name}`", hint=did_you_mean(name, questions))
        asked, chosen = (questions[name], arguments.tolerance(tolerance)), self.engine(arguments.engine(engine))
        return (chosen and chosen.best(*asked)) or explicit.best_figure(self.problem, *asked)

    def require(
        self,
        formula: Any,
        probability: float | str | None = None,
        *,
        at_most: float | None = None,
        name: str | None = None,
    ) -> Model:
        """A new model with one more requirement: a formula as text or as an `mtl` object, or a total or average.

        `probability` is the least allowed (by default 1), or "max" or "min". `at_most` bounds it from above.
        """
        relation, threshold = arguments.relation(probability, at_most)
        text = arguments.formula_text(formula)
        program = language.add_requirement(self.program, text, relation=relation, threshold=threshold, name=name)
        return Model(program, vars(self).get("built"), self.spec)

    # Smaller models, and other tools

    def minimize(self, within: float = 0.0, *, engine: str = "auto") -> Quotient | SymbolicQuotient:
        """The bisimulation quotient: `.mdp`, `.block_of_state` and `.classes()`.

        That of a model too large to list has `.mdp`, `.formula(block)`, `.sizes` and `.representatives`.
        """
        from mdplang.abstraction import minimize
        from mdplang.engines.blocks import SymbolicQuotient

        if arguments.engine(engine) == "symbolic" or (engine == "auto" and "built" not in vars(self)):
            if not isinstance(found := list_or_minimise(self.program, engine), Built):
                return SymbolicQuotient(found, within)
            self.built = found
        return minimize(self.mdp, self.atom_labels, within)

    def distance(self, left: State, right: State, discount: Any = None, *, exact: bool = False) -> float | Fraction:
        """The bisimilarity distance between two states."""
        found = self.distances([(left, right)], discount, exact=exact)
        return found.exact[0] if found.exact else float(found.values[0])

    def distances(
        self,
        pairs: Iterable[tuple[State, State]] | None = None,
        discount: Any = None,
        *,
        exact: bool = False,
        tolerance: float | None = None,
        estimates: Mapping[tuple[Any, Any], Any] | None = None,
        trace: Callable[..., None] | None = None,
    ) -> Distances:
        """The distances of these pairs, or of all. `estimates` are taken as known, which cuts the search short."""
        from mdplang import abstraction

        def indices(pair: tuple[State, State]) -> tuple[int, int]:
            return arguments.state(self.states, pair[0]), arguments.state(self.states, pair[1])

        asked = None if pairs is None else list(map(indices, pairs))
        if self.program.has_unbounded_int:
            is_cut = np.isfinite(steps_to_fault(self.program, self.built))
            if (is_cut if asked is None else is_cut[np.array(asked, int)]).any():
                message = "a distance looks beyond the horizon, where this model has not been built"
                raise fault(message, hint="give every `int` a range, and keep it within that range with `clamp`")
        known = {indices(pair): estimate for pair, estimate in (estimates or {}).items()}
        if not exact:
            return abstraction.distances(self.mdp, asked, discount, tolerance=tolerance, estimates=known, trace=trace)
        return abstraction.exact_distances(self.exact_numbers, asked, discount, estimates=known, trace=trace)

    @cached_property
    def exact_numbers(self) -> ExactModel:
        """The model built again in fractions, with each outcome's probability and each choice's reward."""
        from mdplang.abstraction import ExactModel, verify_exact_fits

        if not self.program.rules:
            raise fault("exact distances need exact numbers, and arrays hold floats", hint="write the model as a spec")
        verify_exact_fits(self.mdp)
        built = build(self.program, exact=True)
        if not np.array_equal(built.states.rows, self.states.rows):
            message = "in exact arithmetic this spec reaches other states than in floats"
            raise fault(message, hint="compare whole numbers in its conditions")
        assert built.exact_probabilities is not None and built.exact_rewards is not None
        return ExactModel(built.mdp, built.exact_probabilities, built.exact_rewards, self.program.discount)

    def hierarchy(self, saved: PathLike | None = None) -> Hierarchy:
        """Prepare for many `.route(start, goal)` queries, or read a hierarchy that was saved for this very model."""
        from mdplang.routing import load_hierarchy, prepare

        mdp, states, forbidden = self.route_model
        if saved is None:
            return prepare(mdp, states, forbidden=forbidden, signatures=self.program.actions.signatures)
        if not (hierarchy := load_hierarchy(saved)).serves(mdp, states, forbidden):
            raise fault(f"{saved} was prepared for another model", hint="prepare and save it again")
        return hierarchy

    @cached_property
    def route_model(self) -> RouteModel:
        """Where routes may go: the spec's goal is an ordinary place, and what it forbids is left out."""
        from mdplang.routing.model import route_model

        return route_model(self.program, lambda: self.built)

    def to_gymnasium(self, **options: Any) -> Any:
        from mdplang.interop.gym import to_gymnasium

        return to_gymnasium(self, **options)

    def to_networkx(self) -> Any:
        from mdplang.interop.export import to_networkx

        return to_networkx(self.mdp, self.states)

    def save(self, path: PathLike) -> None:
        """Write a `model.npz`: P, R, the states and the labels."""
        from mdplang.interop.archive import save_model

        save_model(path, self.program, self.built, self.labels)

    @cached_property
    def _toolbox_arrays(self) -> tuple[list[csr_matrix], Floats, Bools]:
        from mdplang.interop.arrays import toolbox_arrays

        return toolbox_arrays(self.mdp)


@dataclass(frozen=True, kw_only=True)
class Evaluation(Score):
    """A policy's figures from the model's start, and its value from every state."""

    _model: Model = field(repr=False, compare=False)
    _policy: Policy | Option = field(repr=False, compare=False)
    _tolerance: float = field(repr=False)

    @staticmethod
    def of(score: Score, model: Model, policy: Policy | Option, tolerance: float) -> Evaluation:
        return Evaluation(**vars(score), _model=model, _policy=policy, _tolerance=tolerance)

    @cached_property
    def values(self) -> Floats:
        """(S,) of an episode that begins in each state; NaN if it may meet no available action, or have no total."""
        model, policy = self._model, self._policy
        policy = model._policy(policy.chances(model.mdp)) if isinstance(policy, RandomPolicy) else policy
        return np.where(model.undefined, np.nan, state_values(model.problem, policy, self._tolerance))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(BaseSolution):
    """An answer together with its model."""

    model: Model

    @staticmethod
    def of(model: Model, answer: Answer, optimal_values: Callable[[], StateValues], states: int | None) -> Solution:
        parts = {each.name: getattr(answer, each.name) for each in fields(answer)}
        parts["seconds"] = {"build": model.build_seconds, **answer.seconds}
        return Solution(**parts, model=model, state_count=states, _state_values=optimal_values)

    def __repr__(self) -> str:
        value = digits.value(self.value, self.policy_bounds)
        return f"Solution({self.status}, value={value}, bounds={digits.interval(self.bounds)})"

    def _repr_html_(self) -> str:
        from mdplang.report.thumbnails import notebook_html

        return notebook_html(self)

    def to_json(self) -> dict[str, Any]:
        """What `result.json` holds."""
        return result_json(self)

    def report(self, path: PathLike) -> None:
        """Write the report, as one HTML file that opens offline."""
        from mdplang.report.document import write_report

        write_report(self, path)

    def save_abstraction(self, path: PathLike) -> None:
        """Write an `abstract.npz`: the small model, and the block of each state."""
        from mdplang.interop.archive import save_abstraction

        if self.abstraction is None:
            raise fault("this spec has no abstraction to save", hint="add a `clusters` or `minimize` line")
        save_abstraction(path, self.abstraction.mdp, self.abstraction.block_of_state, self.model.program.criterion)
