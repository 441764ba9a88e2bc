"""How often an endless run comes back to its goals, what doing so sooner would cost, and why it cannot."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations, islice

import numpy as np

from mdplang.answer import Figure, Frequency, Status, Visits
from mdplang.checker.components import Components
from mdplang.checker.cycles import class_gains
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.explain.conflict import can_meet
from mdplang.interval import Accuracy
from mdplang.language import ir
from mdplang.language.progression.terms import Terms
from mdplang.logic import Monitor
from mdplang.mdp import Floats, Indices
from mdplang.mdp.digraph import Digraph
from mdplang.planning import plan_and_check
from mdplang.planning.patrol import goals_of
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Problem, is_certain, wants_more
from mdplang.problem.objectives import Event
from mdplang.solve import evaluate
from mdplang.solve.references import walk

_ROUGH = 1e-4  # the tolerance of these figures
_MOST_SETS_TRIED = 100
_LARGE = 20_000  # states
_LONGEST_WALK, _FEWEST_SEEN = 1_000_000, 50
_SELDOM = 1e4  # steps


def visits(policy: Mixture, event: Event, sampling: bool) -> tuple[Visits, ...] | None:
    """On the runs where the event happens. If they differ, the longest time is given.

    With `sampling`, a large chain is only walked, and there is no answer if the walk sees some goal too seldom.
    """
    longest: dict[str, Visits] = {}
    for plan in policy.plans:
        classes = plan.classes(event.automaton)
        needed, kinds = goals_of(classes, [event]), classes.marks[1]
        walked = None
        if sampling and np.count_nonzero(plan.recurrent) > _LARGE:
            walked = walk(plan.chain, plan.chain.first_choice, classes.numbers, classes.members, _LONGEST_WALK)
        for bit in sorted({bit for bits in needed for bit in bits}):
            own = classes.only(np.array([bit in bits for bits in needed])[kinds])
            marked = 1.0 * own.marked([bit], np.zeros(own.count, np.int32))[own.inside]
            goal = event.automaton.describe_mark(bit)[1] or ""
            if marked.all():
                continue
            if (
                found := _proven(goal, own, marked, plan) if walked is None else _sampled(goal, own, marked, walked)
            ) is None:
                return None
            longest[goal] = max(found, longest.get(goal, found), key=lambda each: each.steps)
    return tuple(longest.values())


def _proven(goal: str, classes: Components, marked: Floats, plan: PolicyEvaluation) -> Visits:
    gains = class_gains(classes, marked, plan.solver, Accuracy(0.0, _ROUGH))
    with np.errstate(divide="ignore"):
        steps, most, least = (1 / np.maximum(gains.min(axis=1), 0.0)).tolist()
    return Visits(goal, steps, (math.nextafter(least, 0), math.nextafter(most, math.inf)))


def _sampled(goal: str, classes: Components, marked: Floats, walked: Indices) -> Visits | None:
    owners = classes.mdp.owners
    seen, steps = (np.bincount(classes.numbers[owners], each * walked[owners]) for each in (marked, 1.0))
    return Visits(goal, float((steps / seen).max()), None) if seen.min() >= _FEWEST_SEEN else None


def are_rare(policy: Mixture, event: Event, visits: Sequence[Visits] | None) -> bool:
    """Whether it keeps the rewards by visiting some goal seldom, or only once the discount has hidden them."""
    late = [plan for plan in policy.plans if plan.puts_off]
    if policy.product.tail.discount < 1:
        return any(any(goals_of(plan.classes(event.automaton), [event])) for plan in late)
    return bool(late) and (visits is None or any(each.steps > _SELDOM for each in visits))


def is_worth_hurrying(problem: Problem, figure: Figure) -> bool:
    return figure.rare or (problem.program.has_rewards and any(each.steps > _SELDOM for each in figure.visits))


def alternation(policy: Mixture, groups: Sequence[Indices]) -> float:
    """About how many steps a run takes to go from one group to the slowest of the others, and back."""
    longest = 0.0
    for plan in policy.plans:
        chain, states = plan.chain, plan.induced.states
        for group in (each for each in groups if plan.states_of(plan.recurrent)[each].all()):
            own = np.isin(plan.classes().numbers, plan.classes().numbers[plan.recurrent & (states == group[0])])
            nodes = [np.flatnonzero(own & (states == state)) for state in group]
            times = []
            for target in nodes:
                going = own.copy()
                going[target] = False
                timed = replace(chain, rewards=np.full(chain.choice_count, -1.0), costs={}, start=own / own.sum())
                times.append(-evaluate(timed.restrict(going[chain.owners]), 1e-2).values[[each[0] for each in nodes]])
            longest = max(longest, float((np.array(times) + np.transpose(times)).max()))
    return longest


def frequencies(problem: Problem, line: ir.Requirement, visits: Sequence[Visits]) -> Iterator[Frequency]:
    """The value if the line's goals had to be visited at a stated frequency, in ways that a spec can say."""
    formula, mdp = line.subject, problem.mdp
    assert not isinstance(formula, ir.Total)
    period = 10 ** math.ceil(math.log10(2 * Digraph.of(mdp).depths(mdp.start > 0).max() + 2))
    periods = [period, 10 * period] if wants_more(line) else []
    # Each deadline multiplies the product, so a goal that is visited often anyway gets none.
    frequent = [each.goal for each in visits if each.steps <= period and problem.program.is_average]
    parts = [part for part in _parts(formula) if (goal := _recurring(part)) is None or _shown(goal) not in frequent]
    goals = [atom for part in parts if isinstance(atom := _recurring(part), ir.Atom)]
    # Chance can rule out every deadline, or leave only the policy that never goes away.
    if periods and goals and problem.program.is_average and len(mdp.successors) > mdp.choice_count:
        lines = [_at_least(atom, Fraction(1, period)) for atom in goals]
        if (value := _value(problem.requiring([*problem.requirements, *lines]))) is not None:
            yield Frequency(period, value, tuple(each.name for each in lines))
            periods.pop()
    for period in periods:
        if hurried := [changed for part in parts if (changed := _with_deadline(part, period - 1)) != part]:
            stricter = replace(line, subject=ir.Connect("and", (formula, *hurried), span=formula.span))
            lines = [stricter if each is line else each for each in problem.requirements]
            if (value := _value(problem.requiring(lines))) is not None:
                yield Frequency(period, value, tuple(map(_shown, hurried)))


def obstacle(problem: Problem, line: ir.Requirement, tolerance: float) -> str | None:
    """For a formula that no policy meets: the fewest of its parts that are too much, in words."""
    formula = line.subject
    if isinstance(formula, ir.Total) or not wants_more(line) or not Monitor(formula, endless=True).has_marks:
        return None

    def is_possible(parts: Sequence[ir.Formula]) -> bool:
        asked = [replace(line, subject=ir.Connect("and", tuple(parts), span=formula.span))]
        return can_meet(ConstrainedMdp.following(problem, asked, prune=True), asked, tolerance) is not False

    parts = list(_parts(formula))
    sets = (each for size in range(1, len(parts)) for each in combinations(parts, size))
    culprits = next((each for each in islice(sets, _MOST_SETS_TRIED) if not is_possible(each)), parts)
    texts = [f"`{_shown(each)}`" for each in culprits]
    often = "" if is_certain(line) else " often enough"
    if len(culprits) > 1:
        return f"No policy can keep to {', '.join(texts[:-1])} and {texts[-1]} together{often}"
    if (goal := _recurring(culprits[0])) is None:
        return f"No policy can keep to {texts[0]}{often}" if len(parts) > 1 else None
    name = f"`{goal.text if isinstance(goal, ir.Atom) else _shown(goal)}`"
    sure = "be sure to " if is_certain(line) else ""
    if is_possible([ir.Temporal("F", (goal,), span=formula.span)]):
        return f"A run can reach {name}, but no policy can {sure}come back to it again and again{often}"
    return f"No policy can {sure}reach {name} even once{often}"


def _shown(formula: ir.Formula) -> str:
    terms = Terms(formula, "", reads_clock=False)
    return terms.show(terms[terms.root])


def _parts(formula: ir.Formula) -> Iterator[ir.Formula]:
    """Its conjuncts, with `G` taken inside."""
    match formula:
        case ir.Connect("and", operands):
            for operand in operands:
                yield from _parts(operand)
        case ir.Temporal("G", (ir.Connect("and", operands),), _, None):
            for operand in operands:
                yield from _parts(replace(formula, operands=(operand,)))
        case _:
            yield formula


def _recurring(formula: ir.Formula) -> ir.Formula | None:
    match formula:
        case ir.Temporal("G", (ir.Temporal("F", (goal,), _, None),), _, None):
            return goal
    return None


def _with_deadline(formula: ir.Formula, steps: int) -> ir.Formula:
    """For each `F` directly inside a `G`, or on the right of an implication there."""

    def hurried(node: ir.Formula) -> ir.Formula:
        match node:
            case ir.Temporal("F" | "U", _, _, None):
                return replace(node, high=steps)
            case ir.Connect("implies", (cause, effect)):
                return replace(node, operands=(cause, hurried(effect)))
            case ir.Connect("and" | "or", operands):
                return replace(node, operands=tuple(map(hurried, operands)))
        return node

    match formula:
        case ir.Connect("and" | "or", operands):
            return replace(formula, operands=tuple(_with_deadline(each, steps) for each in operands))
        case ir.Temporal("G", (inner,), _, None):
            return replace(formula, operands=(hurried(inner),))
    return formula


def _at_least(atom: ir.Atom, share: Fraction) -> ir.Requirement:
    form = ir.WeightedSum(((f"({atom.text})", Fraction(1)),), kind="average")
    subject = ir.Total(form, averaged=((f"({atom.text})", atom.condition),), kind="average")
    return ir.Requirement(f"average({atom.text}) >= {float(share):g}", subject, ">=", share, atom.text)


def _value(problem: Problem) -> float | None:
    verdict = plan_and_check(ConstrainedMdp.of(problem), _ROUGH).verdict
    return verdict.optima[-1][1].estimate if verdict.status == Status.OPTIMAL else None
