"""One plan that draws at each step, with the totals of a mixture (Derman and Strauch, 1966).

In each state it takes each choice as often, relative to the others, as the mixture does: for each step while some plan
still reads the clock, and by the whole occupation measure after that.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdplang import work
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.induction import Flow
from mdplang.checker.mixture import Mixture
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.planning.patrol import overridden, with_draws
from mdplang.policy.controller import Controller, draws_of
from mdplang.policy.plan import Plan, actions_of
from mdplang.solve import bellman
from mdplang.solve.chains import expected_visits

MOST_DRAWS = 5_000_000
MOST_WORK = 2e9  # steps times plans times choices
_STEP_WORK = 20_000  # of the interpreter, in choices


def step_by_step(policy: Mixture) -> PolicyEvaluation | None:
    """None if it would be too large."""
    product, plans = policy.product, [each.plan for each in policy.plans]
    tail, steps = product.tail, max(each.steps for each in policy.plans)
    if steps * len(plans) * (tail.choice_count + _STEP_WORK) > MOST_WORK:
        return None
    weights, count = [weight for weight, _ in policy.parts], tail.state_count
    masses = [each.start for each in policy.plans]
    draws: list[Indices] = []
    chances: list[Floats] = []
    size = 0
    for stage, span in product.stretches(steps):
        flows = [Flow(stage.mdp, plan, mass, span) for plan, mass in zip(plans, masses, strict=True)]
        for step, uses, usual in _uses(flows, weights, span):
            choices, odds = _odds(stage.mdp, uses, usual)
            draws.append(draws_of(stage.mdp.owners[choices], stage.mdp.actions[choices], step))
            chances.append(odds)
            if (size := size + len(choices)) > MOST_DRAWS:
                return None
        masses = [flow.mass.reshape(len(mass), -1) for flow, mass in zip(flows, masses, strict=True)]
    suffix = plans[0].suffix
    if tail.horizon is None:
        uses, staying = np.zeros(tail.choice_count), np.zeros(count, np.bool_)
        for (weight, each), mass in zip(policy.parts, masses, strict=True):
            start = each.induced.arriving(np.pad(mass, ((0, 0), (0, count - mass.shape[1]))).ravel())
            endless = each.recurrent & (tail.discount == 1 or each.plan.mode_count > 1)
            chain = each.chain.restrict(~endless[each.chain.owners])
            visits = expected_visits(chain, start)[chain.owners]
            uses += weight * np.bincount(each.induced.choices[chain.owners], visits, tail.choice_count)
            staying |= each.states_of(endless)
        suffix = drawing_by(suffix, tail, np.where(staying[tail.owners], 0.0, uses))
    plan = plans[0].switching(steps, suffix)
    if later := plan.controller:
        draws, chances = [*draws, later.draws], [*chances, later.chances]
    if size:
        controller = Controller.of(suffix.in_modes(0)[1:], np.hstack(draws), np.concatenate(chances), steps)
        plan = replace(plan, controller=controller)
    return PolicyEvaluation(product, plan, policy.plans[0].solver)


def drawing_by(plan: Plan, mdp: Mdp, uses: Floats) -> Plan:
    """A plan that does not read the clock, changed to take choices in these proportions wherever any is used."""
    likeliest = bellman.best_choices(mdp, uses)
    used: Bools = bellman.taken(uses, likeliest) > 0
    choices, odds = _odds(mdp, uses, likeliest)
    draws = draws_of(mdp.owners[choices], mdp.actions[choices])
    return with_draws(overridden(plan, used, actions_of(mdp, likeliest)), draws, odds)


def _uses(flows: list[Flow], weights: list[float], steps: range) -> Iterator[tuple[int, Floats, Indices]]:
    """At each step: how often the mixture takes each choice, and the choices of its first plan."""
    mdp = flows[0].mdp
    for step in steps:
        work.spend(len(flows) * (mdp.choice_count + _STEP_WORK))
        for flow in flows:
            flow.visits[:] = 0.0
            flow.advance(step + 1)
        yield (
            step,
            np.sum([weight * flow.visits for weight, flow in zip(weights, flows, strict=True)], axis=0),
            flows[0].choices[: mdp.state_count],
        )


def _odds(mdp: Mdp, uses: Floats, usual: Indices) -> tuple[Indices, Floats]:
    """The choices that are used in the states where the usual one is not alone, with their shares there."""
    choices = np.flatnonzero(uses)
    owners = mdp.owners[choices]
    odds = uses[choices] / np.bincount(owners, uses[choices])[owners]
    kept = odds > 1e-16
    kept &= np.isin(owners, owners[kept & (choices != usual[owners])])
    return choices[kept], odds[kept]
