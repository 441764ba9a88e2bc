"""What one endless run looks like: how soon it is back at its goals, and when it shows its averages."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdplang.answer import Visits
from mdplang.checker.components import Components
from mdplang.checker.cycles import class_gains
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.interval import Accuracy, Interval
from mdplang.mdp import Floats, Indices
from mdplang.planning.patrol import goals_of
from mdplang.problem.objectives import Average, Event
from mdplang.solve import evaluate
from mdplang.solve.average import optimise_gains
from mdplang.solve.chains import stationary
from mdplang.solve.references import walk

_ROUGH = Accuracy(0.0, 1e-4)
_LARGE = 20_000  # states
_LONGEST_WALK, _FEWEST_SEEN = 1_000_000, 50
_SLOW = 10_000  # steps, before a run shows an average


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
            away = classes.inside & ~classes.marked([bit], 0 * kinds)
            leaving = np.bincount(classes.numbers[plan.chain.owners[away]], minlength=classes.count) > 0
            if not (own := classes.only(leaving & np.array([bit in bits for bits in needed])[kinds])).count:
                continue
            if (absence := _absence(own, 1.0 * away[own.inside], plan, walked)) is None:
                return None
            goal, is_answer = event.automaton.goal(bit) or ("", False)
            bounds = (absence.lower + 1, absence.upper + 1) if walked is None else None
            found = Visits(goal, absence.estimate + 1, bounds, is_answer)
            longest[goal] = max(found, longest.get(goal, found), key=lambda each: each.steps)
    return tuple(longest.values())


def _absence(classes: Components, away: Floats, plan: PolicyEvaluation, walked: Indices | None) -> Interval | None:
    """The mean length of a stretch away from the goal: the share of time away, over how often such a stretch ends."""
    chain = classes.mdp
    returning = away * (chain.transitions @ np.bincount(chain.owners, 1 - away, chain.state_count))
    if walked is not None:
        steps, returns = (
            np.bincount(classes.numbers[chain.owners], each * walked[chain.owners]) for each in (away, returning)
        )
        if (returns < _FEWEST_SEEN).any():
            # A goal that the walk hardly leaves is not one that it waits for.
            return None if 2 * steps.sum() > walked[chain.owners].sum() else Interval.exactly(0.0)
        return Interval.exactly(float((steps / returns).max()))
    share, rate = (class_gains(classes, each, plan.solver, _ROUGH) for each in (away, returning))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.maximum(share, 0.0) / np.maximum(rate[[0, 2, 1]], 0.0)
    estimate, lower, upper = ratios.max(axis=1).tolist()
    return Interval(estimate, lower * (1 - 1e-12), upper * (1 + 1e-12))


def spread(policy: Mixture, average: Average) -> tuple[float, float]:
    """The least and the most that one run can come to."""
    found = []
    for plan in policy.plans:
        classes, ends = plan.classes(), plan.reached & plan.product.ends
        found += [class_gains(classes, average.amounts(classes.mdp), plan.solver, _ROUGH, average)[0]]
        found += [average.at_rest(plan.product)[ends]]
    figures = np.concatenate(found)
    return float(figures.min(initial=np.inf)), float(figures.max(initial=-np.inf))


def slow_groups(policy: Mixture, average: Average) -> list[Indices]:
    """Two product states that a run passes between so seldom that it is slow to show the average, if there are any.

    Their relative values differ by about the amounts' range times that many steps.
    """
    groups = []
    for plan in policy.plans:
        classes = plan.classes()
        if not classes.count or np.count_nonzero(plan.recurrent) > _LARGE:
            continue
        chain = replace(classes.mdp, rewards=average.amounts(classes.mdp), costs={})
        relative = optimise_gains(chain, classes.numbers, _ROUGH).relative
        shares = stationary(chain, classes.numbers, 1e-6)
        mean = np.bincount(classes.numbers + 1, shares * relative)[classes.numbers + 1]
        weighted = shares * (relative - mean)
        spans = np.bincount(classes.numbers + 1, np.abs(weighted))[1:]
        if spans.max() > _SLOW * np.ptp(chain.rewards) / 4 > 0:
            own = np.where(classes.numbers == spans.argmax(), weighted, 0.0)
            groups.append(plan.induced.states[[own.argmin(), own.argmax()]])
    return groups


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
