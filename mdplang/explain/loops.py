"""Loops that pay, told in the spec's own names."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdplang.answer import PayingLoop
from mdplang.checker.cycles import cycle_total
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.diagnostics import LimitError, Span
from mdplang.dynamics import Dynamics
from mdplang.dynamics.labels import cut_off
from mdplang.explain.paths import likeliest_path, moment
from mdplang.language import ir
from mdplang.language.traversal import statements_of
from mdplang.limits import limits_moved
from mdplang.mdp import Bools, Indices, Mdp
from mdplang.mdp.graph import components, reachable, recurrent_classes, stays_within, steps_to
from mdplang.mdp.layout import distinct, offsets
from mdplang.policy.plan import NO_ACTION
from mdplang.problem.definition import Problem
from mdplang.solve import ChainSolver, evaluate

_MOST_LOOPS_TRIED = 8
_MOST_OUTCOMES_AUDITED = 5_000  # of a step that was never listed
_MOST_STEPS_AUDITED = 200
_LONG_STAY = 4  # times the steps that it would take to end


def describe_loop(problem: Problem, chain: Mdp, base_state: Indices) -> PayingLoop | None:
    """The best-paying closed loop of a Markov chain, if one pays."""
    for loop in _closed_loops(chain):
        earned = cycle_total(loop, loop.rewards, ChainSolver())
        if earned.lower > 0:
            steps = cycle_total(loop, np.ones(loop.choice_count), ChainSolver()).estimate
            return _described(problem, loop, base_state, earned.estimate / steps)
    return None


def circled_loop(problem: Problem, best: PolicyEvaluation) -> PayingLoop | None:
    """A loop that the best policy circles when there is a goal to go to: for ever, or until it slips into an end."""
    mdp = problem.mdp
    if problem.program.criterion or mdp.rewards.max(initial=0) <= 0 or not _ended_early(problem).any():
        return None
    states = np.arange(mdp.state_count, dtype=np.int32)
    choices = mdp.find_choices(states, best.plan.first)
    if problem.program.has_clock and problem.is_whole:
        mdp = _without_clock(problem, reachable(mdp.follow(choices), mdp.start > 0))
        choices = mdp.find_choices(states, best.plan.first)
    paying = choices[(choices >= 0) & (mdp.rewards[choices] > 0)]
    if not (mdp.transitions[paying] @ mdp.terminal < 1 / 2).any() or not _has_goal(problem):
        return None
    if not stays_within(_likely_outcomes(mdp.follow(paying)), components(mdp)).any():
        return None  # each payment is likely to be the last of its kind, as for a rock
    chain = mdp.follow(choices)
    met = reachable(chain, mdp.start > 0)
    if mdp.horizon is not None:
        met &= _visited(best)
    chain = chain.restrict(met[chain.owners])
    if not chain.choice_count:
        return None
    return describe_loop(problem, chain, states) or _leaking_loop(problem, chain, states)


def _without_clock(problem: Problem, visited: Bools) -> Mdp:
    """A step leads to the earliest visited state that differs only in its step count, so that a run can circle."""
    rows, slot = problem.states.rows, _clock_slot(problem)
    order = np.flatnonzero(visited)
    order = order[np.argsort(rows[order, slot], kind="stable")]
    _, first, group = np.unique(np.delete(rows[order], slot, axis=1), axis=0, return_index=True, return_inverse=True)
    earliest = np.arange(len(rows), dtype=np.int32)
    earliest[order] = order[first][group.ravel()]
    earliest = np.where(_ended_early(problem), np.arange(len(rows), dtype=np.int32), earliest)
    return replace(problem.mdp, successors=earliest[problem.mdp.successors])


def _clock_slot(problem: Problem) -> int:
    return next(each.slot for each in problem.program.variables if each.role == "clock")


def _ended_early(problem: Problem) -> Bools:
    """The terminal states, but for those at the horizon."""
    ended = problem.mdp.terminal & ~cut_off(problem.program, problem.built)
    if not problem.program.has_clock:
        return ended
    return ended & (problem.states.rows[:, _clock_slot(problem)] != problem.program.horizon)


def _leaking_loop(problem: Problem, chain: Mdp, states: Indices) -> PayingLoop | None:
    """One that the likely outcomes keep to, and in which a run stays far longer than it would take to end.

    Where no goal is named, earning until something fails may be the very job.
    """
    if "goal" not in problem.program.labels:
        return None
    # Waiting for a slip into the goal earns its reward only once, so that is taken out.
    prizes = [place.reward for place in problem.program.grid.places if place.terminal] if problem.program.grid else []
    ending, known = chain.transitions @ chain.terminal, [float(each) for each in prizes if each is not None]
    once = (
        ending * max([0.0, *known])
        if prizes and len(known) == len(prizes)
        else np.maximum(chain.rewards, 0) * (ending > 0)
    )
    chain = replace(chain, rewards=chain.rewards - once)
    loops = list(_closed_loops(_likely_outcomes(chain)))
    distances = steps_to(_likely_outcomes(problem.mdp), _ended_early(problem)) if loops else states
    for loop in loops:
        first = loop.owners[loop.rewards.argmax()]
        if distances[first] > 0:
            long = _LONG_STAY * int(distances[first] + 1)
            fading = replace(chain, discount=1 - 1 / (10 * long), horizon=None, costs={})
            earned, steps = (
                evaluate(replace(fading, rewards=rewards), 1e-5).values[first]
                for rewards in (chain.rewards, np.ones(chain.choice_count))
            )
            if steps > long and earned > 1e-6 * steps * np.abs(once).max():
                return _described(problem, loop, states, earned / steps)
    return None


def _likely_outcomes(mdp: Mdp) -> Mdp:
    """Without the outcomes that are less than half as likely as another."""
    starts, widths = mdp.first_outcome[:-1], np.diff(mdp.first_outcome)
    kept = 2 * mdp.probabilities >= np.repeat(np.maximum.reduceat(mdp.probabilities, starts), widths)
    shares = mdp.probabilities / np.repeat(np.add.reduceat(mdp.probabilities * kept, starts), widths)
    return replace(
        mdp, first_outcome=offsets(kept)[mdp.first_outcome], successors=mdp.successors[kept], probabilities=shares[kept]
    )


def _closed_loops(chain: Mdp) -> Iterator[Mdp]:
    """The recurrent classes in which something is earned, the richest first."""
    inside = recurrent_classes(chain)[chain.owners]
    earning = np.flatnonzero((chain.rewards > 0) & (inside >= 0))
    candidates = inside[earning[np.argsort(-chain.rewards[earning], kind="stable")]]
    for number in list(dict.fromkeys(candidates.tolist()))[:_MOST_LOOPS_TRIED]:
        yield chain.restrict(inside == number)


def _described(problem: Problem, loop: Mdp, base_state: Indices, reward_per_step: float) -> PayingLoop:
    cycle = [(int(base_state[loop.owners[choice]]), int(loop.actions[choice])) for choice in _likely_cycle(loop)]
    return PayingLoop(
        moments=tuple(moment(problem, *pair) for pair in [*cycle, (cycle[0][0], NO_ACTION)]),
        states=tuple(distinct(base_state[loop.owners]).tolist()),
        reward_per_step=float(reward_per_step),
        paid_by=_best_payer(problem, cycle),
    )


def _visited(evaluation: PolicyEvaluation) -> Bools:
    visited = np.zeros(evaluation.product.tail.state_count, np.bool_)
    for stage, occupation in evaluation.occupations:
        visited[stage.mdp.owners[occupation.visits > 0]] = True
    return visited


def _has_goal(problem: Problem) -> bool:
    """A terminal state may be a failure, which is rightly avoided. It is a goal if it is named so, or ending pays."""
    if "goal" in problem.program.labels:
        return True
    mdp = problem.mdp
    ending = mdp.transitions @ _ended_early(problem)
    otherwise = np.full(len(mdp.action_names), -np.inf)
    np.maximum.at(otherwise, mdp.actions[ending == 0], mdp.rewards[ending == 0])
    usual = otherwise[mdp.actions]
    pays_more = (ending > 0) & np.isfinite(usual) & (mdp.rewards > usual)
    return bool(((mdp.rewards > 0) & (pays_more | (ending > 1 - 1e-9))).any())


def _likely_cycle(loop: Mdp) -> list[int]:
    """Choices, from the one that pays most until the run is back in its state."""

    def onward(choice: int) -> Iterable[tuple[int, float]]:
        outcomes = loop.outcomes_of(choice)
        return zip(loop.first_choice[loop.successors[outcomes]].tolist(), loop.probabilities[outcomes], strict=True)

    first = int(loop.rewards.argmax())
    found = likeliest_path(onward(first), onward, lambda choice: choice == first)
    return [first, *(found[0][:-1] if found else [])]


def _best_payer(problem: Problem, cycle: list[tuple[int, int]]) -> Span | None:
    program = problem.program
    if not program.rules:
        return None
    dynamics, paid = Dynamics(program), Counter[int]()
    with suppress(LimitError), limits_moved(outcomes=None if problem.is_whole else _MOST_OUTCOMES_AUDITED):
        for state, action in cycle[:_MOST_STEPS_AUDITED]:
            paid.update(dynamics.payments(problem.states.rows[state].tolist(), action))
    rewards = {pay.source for pay in payments_of(program) if pay.account is None}
    return next((program.payments[source] for source, _ in paid.most_common() if source in rewards), None)


def payments_of(program: ir.Program) -> list[ir.Pay]:
    return [each for each in statements_of(program) if isinstance(each, ir.Pay)]
