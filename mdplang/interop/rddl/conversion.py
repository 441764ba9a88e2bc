"""The steps of a conversion, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdplang.diagnostics import Diagnostic, LimitError, did_you_mean, fault
from mdplang.interop.rddl.actions import joint_actions
from mdplang.interop.rddl.fluents import Fluents
from mdplang.interop.rddl.grounding import Grounding
from mdplang.interop.rddl.reading import SMALLER, read_problem
from mdplang.interop.rddl.terms import FALSE, Ground, apply, substitute
from mdplang.interop.rddl.writing import GroundProblem, write_spec
from mdplang.language import format_source, parse_program
from mdplang.storage import PathLike


@dataclass(frozen=True, repr=False)
class Conversion:
    """A spec, and what it takes to run its policy in pyRDDLGym."""

    text: str
    variables: Mapping[str, str]  # the spec's name for each ground state fluent
    members: Mapping[str, str]  # and for each object
    actions: Mapping[str, Mapping[str, Any]]  # the ground action fluents that each of the spec's actions sets
    begun: tuple[str, Mapping[str, Any]] | None = None  # an added variable, and the one state in which it is false

    def __repr__(self) -> str:
        return f"Conversion({len(self.variables)} variables, {len(self.actions)} actions)"

    def state(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """An observation of pyRDDLGym as a state of the spec."""
        if missing := self.variables.keys() - observation.keys():
            hint = "make the environment from the same two files, with `vectorized=False`"
            raise fault(f"the observation has no `{min(missing)}`", hint=hint)
        state = {name: self.members.get(observation[key], observation[key]) for key, name in self.variables.items()}
        if self.begun:  # a run that comes back to the start ends there, so only its first step acts in that state
            name, start = self.begun
            state[name] = state != start
        return state

    def action(self, name: str) -> dict[str, Any]:
        """An action of the spec as pyRDDLGym's `step` takes it."""
        if name not in self.actions:
            raise fault(f"the spec has no action `{name}`", hint=did_you_mean(name, self.actions) or "see `.actions`")
        return dict(self.actions[name])


def convert(domain: PathLike, instance: PathLike, *, is_average: bool = False) -> Conversion:
    problem = read_problem(Path(domain), Path(instance))
    try:
        ground = _ground(problem)
        text = write_spec(problem, ground, is_average)
    except RecursionError:
        raise LimitError(Diagnostic("the problem's expressions are nested too deeply", hint=SMALLER)) from None
    text = format_source(text, "<converted>")
    parse_program(text, name="<converted>")  # pyRDDLGym finds a number in place of a truth value only as it runs
    fluents = ground.fluents
    return Conversion(
        text,
        {fluent.key: fluent.name for fluent in fluents.states},
        {each: member for member, each in fluents.objects.items()},
        {
            action.name: {fluent.key: fluents.objects.get(value.leaf, value.leaf) for fluent, value in action.setting}
            for action in ground.actions
        },
        (ground.begun, {fluent.name: fluent.value.leaf for fluent in fluents.states}) if ground.begun else None,
    )


def _ground(problem: Any) -> GroundProblem:
    fluents = Fluents(problem)
    grounding = Grounding(problem, fluents)

    def condition(expr: Any, subject: str) -> Ground:
        """One that reads only non-fluents is checked now."""
        term = grounding.ground(expr, subject)
        known = substitute(term, fluents.params)
        if known == FALSE:
            raise fault(f"{subject} can never hold in this instance", hint="check the instance's non-fluents")
        return known if known.is_known and term.names <= fluents.params.keys() else term

    rules = [condition(expr, f"precondition {number}") for number, expr in enumerate(problem.preconditions, 1)]
    invariants = [condition(expr, f"state invariant {number}") for number, expr in enumerate(problem.invariants, 1)]
    terminations = [grounding.ground(expr, "a termination") for expr in problem.terminations]
    reward = grounding.ground(problem.reward, "the reward")
    actions = joint_actions(fluents, fluents.without_params(apply("and", *rules)), problem.max_allowed_actions)
    begun = fluents.names.claim("begun") if problem.breaks_invariant_at_start else None
    if not begun:  # under other params the spec might need that variable
        fluents.without_params(
            substitute(apply("and", *invariants), {each.name: each.value for each in fluents.states})
        )
    definitions, inlined = grounding.definitions, grounding.inlined
    return GroundProblem(fluents, actions, definitions, reward, terminations, invariants, inlined, begun)
