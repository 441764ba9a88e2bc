"""A ground problem as the text of a spec."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Context, Inexact
from fractions import Fraction
from typing import Any

from mdplang.interop.rddl.actions import JointAction, fluent_values
from mdplang.interop.rddl.fluents import Fluents
from mdplang.interop.rddl.reading import unsupported
from mdplang.interop.rddl.terms import COMPARISONS, FALSE, TRUE, ZERO, Ground, apply, as_number, constant, substitute

_WIDTH = 100
_IF, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(10)
_LEVELS = {
    **{"if": _IF, "or": _OR, "and": _AND, "not": _NOT, "+": _SUM, "**": _POWER},
    **dict.fromkeys(COMPARISONS, _COMPARISON),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
}


@dataclass(frozen=True)
class GroundProblem:
    fluents: Fluents
    actions: Sequence[JointAction]
    definitions: Mapping[str, Ground]
    reward: Ground
    terminations: Sequence[Ground]
    invariants: Sequence[Ground]
    inlined: Set[str]  # the definitions that nothing reads by name
    begun: str | None  # a variable that is false only at the start, if an invariant does not hold there


def write_spec(problem: Any, ground: GroundProblem, is_average: bool) -> str:
    fluents, show = ground.fluents, Printer().show
    of_actions = fluent_values(fluents, ground.actions)
    inlined = {name: term for name, term in of_actions.items() if not term.operands}
    of_actions = {name: term for name, term in of_actions.items() if term.operands}
    definitions = {name: substitute(term, inlined) for name, term in ground.definitions.items()}
    reward = as_number(substitute(ground.reward, inlined))
    of_state, in_step = _split(definitions, {*fluents.params, *(fluent.name for fluent in fluents.states)})
    conditions = [*ground.terminations, *ground.invariants, *(action.guard for action in ground.actions)]
    read = set(reward.names).union(*(each.names for each in conditions))
    for name, term in reversed(in_step.items()):
        read |= term.names if name.endswith("'") or name in read else set()
    in_step = {name: term for name, term in in_step.items() if name.endswith("'") or name in read - ground.inlined}
    _verify_read_the_state(conditions, {*in_step, *inlined, *of_actions})

    pays_in_step = reward.is_random or not reward.names.isdisjoint(in_step)
    terms = [*definitions.values(), *of_actions.values(), *conditions, reward]
    used = frozenset().union(*(term.names for term in terms))
    broken = [apply("not", invariant) for invariant in ground.invariants if invariant != TRUE]
    variables = list(_variables(fluents))
    if ground.begun:
        variables.append(f"var {ground.begun}: bool = false  # no invariant is checked before the first step")
        in_step[f"{ground.begun}'"] = TRUE
        broken = [apply("and", Ground("name", leaf=ground.begun, is_truth=True), term) for term in broken]
    sections = [
        _heading(problem, is_average),
        [
            f"{'let' if name in fluents.fixed else 'param'} {name} = {show(value)}"
            for name, value in fluents.params.items()
            if name in used
        ],
        _numbered_members(problem, fluents, terms),
        variables,
        [f"let {name} = {show(term)}" for name, term in of_state.items()],
        [f"action {action.name}{_guard(action.guard)} {{}}" for action in ground.actions],
        [f"let {name} = {show(term)}" for name, term in of_actions.items()],
        _step(in_step, of_state, reward if pays_in_step else None),
        [f"reward {show(reward)}"] if reward != ZERO and not pays_in_step else [],
        [f"terminal when {show(term)}" for term in ground.terminations if term != FALSE],
        ["# A run stops where it breaks a state invariant."] * bool(broken)
        + [f"terminal when {show(term)}" for term in broken],
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _split(definitions: Mapping[str, Ground], state: set[str]) -> tuple[dict[str, Ground], dict[str, Ground]]:
    """Those that the state alone decides, which requirements can then name, and the rest."""
    of_state, in_step = {}, {}
    for name, term in definitions.items():
        if name.endswith("'") or term.is_random or not term.names <= state:
            in_step[name] = term
        else:
            of_state[name] = term
            state.add(name)
    return of_state, in_step


def _verify_read_the_state(conditions: Iterable[Ground], others: set[str]) -> None:
    for condition in conditions:
        if condition.is_random or condition.names & others:
            what = f"`{min(condition.names & others)}`" if condition.names & others else "a random draw"
            raise unsupported(f"{what} in a precondition, an invariant or a termination")


def _heading(problem: Any, is_average: bool) -> Iterator[str]:
    yield f"# Converted from the RDDL domain {problem.ast.domain.name}. `fluent(a, b)` is written `fluent_a_b`."
    yield f'title "{problem.ast.instance.name}"'
    if is_average:
        yield "criterion average  # in place of the instance's horizon and discount"
        return
    if problem.horizon is not None:
        yield f"horizon {problem.horizon}"
    if problem.discount != 1:
        yield f"discount {Printer().show(constant(problem.discount))}"


def _numbered_members(problem: Any, fluents: Fluents, terms: Iterable[Ground]) -> Iterator[str]:
    """A `var` line declares the members of its type. Those of any other type need declaring if they are used."""
    pending, used = list(terms), set()
    for term in pending:
        pending += term.operands
        if term.operator == "member":
            used.add(term.leaf)
    declared = {fluent.kind for fluent in fluents.states}
    for kind in (kind for kind in problem.type_to_objects if kind not in declared):
        members = enumerate(fluents.values_of(kind))
        yield from (f"let {member.leaf} = {number}" for number, member in members if member.leaf in used)


def _variables(fluents: Fluents) -> Iterator[str]:
    for fluent in fluents.states:
        members = ", ".join(str(member.leaf) for member in fluents.values_of(fluent.kind))
        kind = "bool" if fluent.kind == "bool" else f"{{{members}}}"
        yield f"var {fluent.name}: {kind} = {Printer().show(fluent.value)}"


def _guard(condition: Ground) -> str:
    return "" if condition == TRUE else f" when {Printer().show(condition)}"


def _step(in_step: Mapping[str, Ground], of_state: Mapping[str, Ground], reward: Ground | None) -> list[str]:
    """RDDL changes all the fluents at once. A block runs in order, so what has changed is read through `old`."""
    changed: set[str] = set()

    def spell(name: str) -> str:
        return f"old({name})" if name in changed or (changed and name in of_state) else name.removesuffix("'")

    lines, show = [], Printer(spell).show
    for name, term in in_step.items():
        if name.endswith("'"):
            lines.append(f"  {name[:-1]} = {show(term, '  ')}")
            changed.add(name[:-1])
        else:
            lines.append(f"  let {name} = {show(term, '  ')}")
    if reward is not None:
        lines.append(f"  reward {show(reward, '  ')}")
    return ["every step {", *lines, "}"] if lines else []


class Printer:
    def __init__(self, spell: Callable[[str], str] = str) -> None:
        self._spell = spell

    def show(self, term: Ground, indent: str = "") -> str:
        """A line may be broken only inside brackets and before `else`."""
        if term.operator == "if" and not self._fits(term, indent):
            return self._bare(term, f"{indent}  ")
        return self._operand(term, _IF, indent)

    def _fits(self, term: Ground, indent: str) -> bool:
        return len(indent) + len(self._bare(term, None)) <= _WIDTH

    def _operand(self, term: Ground, least: int, indent: str | None) -> str:
        """With an indent of None, all on one line."""
        if indent is None or not term.operands or self._fits(term, indent):
            text = self._bare(term, None)
        elif term.operator in ("and", "or", "+", "if"):
            return f"(\n{indent}  {self._bare(term, f'{indent}  ')}\n{indent})"
        else:
            text = self._bare(term, indent)
        return text if _level(term) >= least else f"({text})"

    def _bare(self, term: Ground, indent: str | None) -> str:
        level, gap = _level(term), " " if indent is None else f"\n{indent}"

        def show(operand: Ground, least: int = level + 1) -> str:
            return self._operand(operand, least, indent)

        match term.operator, term.operands:
            case "constant", _:
                return str(term.leaf).lower() if term.is_truth else _number(term.leaf)
            case "member", _:
                return str(term.leaf)
            case "name", _:
                return self._spell(term.leaf)
            case "not", [operand]:
                return f"not {show(operand, _ATOM)}"
            case "if", [condition, then, otherwise]:
                rest = self._bare(otherwise, indent) if otherwise.operator == "if" else show(otherwise)
                return f"if {show(condition)} then {show(then)}{gap}else {rest}"
            case "and" | "or", operands:
                return f"{gap}{term.operator} ".join(show(operand, _NOT) for operand in operands)
            case "+", [first, *others]:
                signed = (f"- {show(_minus(each))}" if _is_negative(each) else f"+ {show(each)}" for each in others)
                return gap.join([show(first), *signed])
            case "*", [factor, operand] if factor == constant(-1):
                return f"-{show(operand, _ATOM)}"
            case "draw", operands:
                outcomes = zip(operands, operands[len(operands) // 2 :], strict=False)
                comma = ", " if indent is None else f",{gap}  "
                return f"draw({comma.join(f'{show(value, _OR)}: {show(weight, _OR)}' for value, weight in outcomes)})"
            case operator, operands if operator in _LEVELS:
                return f" {operator} ".join(map(show, operands))
        return f"{term.operator}({', '.join(show(operand, _IF) for operand in term.operands)})"


def _level(term: Ground) -> int:
    if term.operator == "constant" and not term.is_truth:
        return _PRODUCT if "/" in _number(term.leaf) else _SIGN if term.leaf < 0 else _ATOM
    return _LEVELS.get(term.operator, _ATOM)


def _is_negative(term: Ground) -> bool:
    return term.operator == "*" and term.operands[0].operator == "constant" and term.operands[0].leaf < 0


def _minus(term: Ground) -> Ground:
    return apply("*", constant(-1), term)


def _number(number: Fraction) -> str:
    """Exactly: as a decimal where there is one."""
    try:
        return f"{Context(prec=40, traps=[Inexact]).divide(number.numerator, number.denominator):f}"
    except Inexact:
        return f"{number.numerator} / {number.denominator}"
