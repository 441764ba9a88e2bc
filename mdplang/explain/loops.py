"""Loops that pay, told in the spec's own names."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from mdplang.answer import PayingLoop
from mdplang.checker.evaluation import PolicyEvaluation, cycle_total
from mdplang.diagnostics import Span
from mdplang.dynamics import Dynamics
from mdplang.explain.paths import likeliest_path, moment
from mdplang.language import ir, walk
from mdplang.mdp import Bools, Indices, Mdp
from mdplang.mdp.graph import reachable, recurrent_classes
from mdplang.policy.plan import NO_ACTION
from mdplang.problem.criterion import Discounted, FiniteHorizon
from mdplang.problem.definition import Problem
from mdplang.solve import ChainSolver

_MOST_LOOPS_TRIED = 8
_MOST_STEPS_AUDITED = 200


def describe_loop(problem: Problem, chain: Mdp, base_state: Indices) -> PayingLoop | None:
    """The best-paying closed loop of a Markov chain, if one pays."""
    numbers = recurrent_classes(chain)
    inside = numbers[chain.owners]
    richest_first = np.argsort(-chain.rewards, kind="stable")
    candidates = inside[richest_first[(chain.rewards[richest_first] > 0) & (inside[richest_first] >= 0)]]
    for number in list(dict.fromkeys(candidates.tolist()))[:_MOST_LOOPS_TRIED]:
        loop = chain.restrict(inside == number)
        earned = cycle_total(loop, loop.rewards, ChainSolver())
        if earned.lower > 0:
            steps = cycle_total(loop, np.ones(loop.choice_count), ChainSolver()).estimate
            cycle = [
                (int(base_state[loop.owners[choice]]), int(loop.actions[choice])) for choice in _likely_cycle(loop)
            ]
            return PayingLoop(
                moments=tuple(moment(problem, *pair) for pair in [*cycle, (cycle[0][0], NO_ACTION)]),
                states=tuple(np.unique(base_state[loop.owners]).tolist()),
                reward_per_step=earned.estimate / steps,
                paid_by=_best_payer(problem, cycle),
            )
    return None


def circled_loop(problem: Problem, best: PolicyEvaluation) -> PayingLoop | None:
    """A loop that the best policy circles, under a discount or a horizon, when there is a goal to go to."""
    mdp = problem.mdp
    if not isinstance(problem.criterion, Discounted | FiniteHorizon):
        return None
    if not mdp.terminal.any() or not (mdp.rewards > 0).any() or not _has_goal(problem):
        return None
    states = np.arange(mdp.state_count, dtype=np.int32)
    chain = mdp.follow(mdp.find_choices(states, best.plan.first))
    met = reachable(chain, mdp.start > 0)
    if mdp.horizon is not None:
        met &= _visited(best)
    return describe_loop(problem, chain.restrict(met[chain.owners]), states)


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
    ending = mdp.transitions @ mdp.terminal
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
    for state, action in cycle[:_MOST_STEPS_AUDITED]:
        paid.update(dynamics.payments(problem.states.rows[state].tolist(), action))
    rewards = {pay.source for pay in payments_of(program) if pay.account is None}
    return next((program.payments[source] for source, _ in paid.most_common() if source in rewards), None)


def payments_of(program: ir.Program) -> list[ir.Pay]:
    statements = (*program.before, *program.rules, *program.after)
    return [node for statement in statements for node in walk(statement) if isinstance(node, ir.Pay)]
