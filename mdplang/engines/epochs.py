"""The engine for one probability under a bound on a cost. It lists the states without their cost counter."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from time import perf_counter

import numpy as np

from mdplang import progress
from mdplang.answer import Answer, Status
from mdplang.checker.epochs import EpochBounds
from mdplang.diagnostics import SpecError
from mdplang.dynamics import STATES, build
from mdplang.engines.engine import Engine, Wishes
from mdplang.language import ir
from mdplang.language.counters import CostCounter
from mdplang.limits import limits_moved
from mdplang.planning.epochs import solve_epoch
from mdplang.policy.counting import CountingPolicy
from mdplang.policy.nearest import guard_slots
from mdplang.policy.plan import Plan, actions_of
from mdplang.policy.table import TablePolicy
from mdplang.problem.epochs import Epochs, NotStationaryError, lone_probability
from mdplang.solve.induction import PLAN_CHANGES
from mdplang.solve.structure import Structure

_MOST_WORK = 10_000_000_000  # transitions times counts
_LEAST_WORK = 30_000  # of an epoch, however small
_MOST_KEPT = 100_000_000  # values, of the epochs that earlier ones can still lead to
_LEAST_SAVING = 4  # states of the spec for each that is listed
_LISTING_COST = 30  # of a state, against solving it in one epoch


class EpochEngine(Engine):
    name = "epochs"

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs

    @staticmethod
    def of(program: ir.Program) -> EpochEngine | None:
        """None if listing the states is better, or if only that can tell whether the spec has a fault."""
        if not (question := lone_probability(program)) or not (counter := CostCounter.find(program)):
            return None
        with suppress(SpecError, NotStationaryError):  # perhaps of a state that no run reaches within the bound
            with limits_moved(states=max(STATES.value // _LEAST_SAVING, 1)):
                epochs = Epochs(counter, question, build(counter.uncounted))
            mdp = epochs.uncounted.mdp
            is_too_large = (
                epochs.most_counts * (len(mdp.successors) + _LEAST_WORK) > _MOST_WORK
                or epochs.greatest_cost * mdp.state_count > _MOST_KEPT
            )
            if is_too_large or (isinstance(question, ir.Measure) and not mdp.is_chain):
                return None
            work = mdp.state_count * max(_LEAST_SAVING, len(epochs.reached) / _LISTING_COST)
            return EpochEngine(epochs) if epochs.state_count > min(work, STATES.value) else None
        return None

    @property
    def state_count(self) -> int:
        return self._epochs.state_count

    def solve(self, wishes: Wishes) -> Answer:
        began, epochs, tolerance = perf_counter(), self._epochs, wishes.tolerance
        # The verdict that an endless run does not have goes first, since most such figures are far from 1.
        for verdict in (not epochs.monitor.for_ever(0), bool(epochs.monitor.for_ever(0))):
            bounds = EpochBounds(epochs, verdict)
            plan = _backwards(epochs, bounds, tolerance)
            if (answer := bounds.answer(tolerance)).status == Status.OPTIMAL:
                break
        built, program, counter = epochs.uncounted, epochs.counter.program, epochs.counter.variable
        table = replace(
            TablePolicy.of_plan(built.states, built.mdp.action_names, plan),
            fallback=actions_of(built.mdp, built.mdp.first_choices),
            guards=guard_slots(program),
            signatures=program.actions.signatures,
        )
        return replace(
            answer,
            policy=CountingPolicy(table, counter),
            engine_note=f"Solved on {len(built.states):,} states for each value of `{counter.name}`.",
            warnings=program.warnings,
            seconds={"abstract": 0.0, "solve": perf_counter() - began, "explain": 0.0},
        )


def _backwards(epochs: Epochs, bounds: EpochBounds, tolerance: float) -> Plan:
    """Its steps are the counts, from the first."""
    structure_of, counts = cache(Structure), list(epochs.reached)[::-1]
    size, is_best = epochs.uncounted.mdp.state_count, bounds.endless == max(bounds.sign, 0)
    changes, later, made = [np.zeros((3, 0), np.int32)], None, 0
    with progress.task("Solving for each count", len(counts)) as update:
        for done, count in enumerate(counts):
            mdp = epochs[count].mdp
            propose = partial(solve_epoch, structure_of(mdp), bounds.endless, is_best, tolerance / len(counts))
            policy = bounds.solve(count, propose)
            assert policy is not None
            actions = actions_of(mdp, policy[:size])
            if later is not None:
                states = np.flatnonzero(actions != later)
                step = np.full(len(states), counts[done - 1] - epochs.counter.first)
                changes.append(np.array([step, states, later[states]], np.int32))
                PLAN_CHANGES.verify(made := made + len(states), "the plan", advice="lower the bound")
            later = actions
            update(done)
    return Plan(actions, np.hstack(changes[::-1]))
