"""Seeded runs of a policy, many at a time, with the step at which each formula was decided.

`walk` moves all the runs forward together, `tally` adds up what they earn and judges their formulas, and `run`
picks out one of them. A step pays its choice's expected reward, which leaves every mean as it is.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdplang.answer import Moment
from mdplang.diagnostics import fault
from mdplang.kernels import kernel
from mdplang.language import ir
from mdplang.logic import Monitor, ProductAutomaton
from mdplang.logic.alphabet import letters_of
from mdplang.logic.memory import UNKNOWN
from mdplang.mdp import Bools, Floats, Indices, Label, Mdp
from mdplang.mdp.states import StateTable
from mdplang.policy.plan import NO_ACTION
from mdplang.policy.table import TablePolicy

OPEN = -1  # the deciding step of a formula that was still undecided when the run was cut short


@dataclass(frozen=True, eq=False)
class Step:
    """Some runs at one time: all of them act, or all of them stop."""

    time: int
    runs: Indices
    states: Indices
    choices: Indices | None  # None if they stop
    memories: Indices
    plans: Indices


@dataclass(frozen=True, eq=False)
class Tally:
    """One entry for each run."""

    lengths: Indices
    ended: Bools  # by a terminal state or the horizon, and not cut short
    rewards: Floats  # discounted, like the costs
    costs: Mapping[str, Floats]
    holds: Mapping[str, Bools]  # where undecided, what an endless run that stayed so would give
    decided: Mapping[str, Indices]


@dataclass(frozen=True, eq=False)
class Run:
    plan: int
    states: Indices  # (steps + 1,)
    memories: Indices  # (steps + 1,)
    choices: Indices  # (steps,)
    ended: bool
    atoms: Mapping[str, Bools]  # (steps + 1,) for the text of each atom
    verdicts: Mapping[str, tuple[bool, int]]  # whether each formula holds, and the deciding step or OPEN


class Simulator:
    def __init__(self, program: ir.Program, mdp: Mdp, states: StateTable, label: Callable[[ir.Expr], Label]) -> None:
        self.mdp = mdp
        self.states = states
        lines = program.questions
        monitors = [Monitor(line.subject, line.name) for line in lines if not isinstance(line.subject, ir.Total)]
        labels = {atom.condition: label(atom.condition) for monitor in monitors for atom in monitor.atoms}
        self._atoms = {atom.text: labels[atom.condition] for monitor in monitors for atom in monitor.atoms}
        self._judges = {
            monitor.name: _Judge(ProductAutomaton(mdp, [monitor], labels.__getitem__)) for monitor in monitors
        }

    def steps_that_matter(self, policy: TablePolicy, weight: float) -> float:
        """After how many steps the discount is below `weight`, every deadline has passed and every plan has settled."""
        if self.mdp.horizon is not None or self.mdp.discount == 1:
            return math.inf
        deadlines = (judge.watch.begins[-1] for judge in self._judges.values())
        settled = max([*deadlines, *(plan.settles for plan in policy.plans)])
        return settled + math.ceil(math.log(weight, self.mdp.discount))

    def walk(self, policy: TablePolicy, count: int, most_steps: int, rng: np.random.Generator) -> Iterator[Step]:
        mdp, pilot = self.mdp, _Pilot(policy, self.states, self.mdp.action_names)
        starts = np.flatnonzero(mdp.start).astype(np.int32)
        runs = np.arange(count, dtype=np.int32)
        memories: Indices = np.zeros(count, np.int32)
        plans = rng.choice(len(policy.plans), count, p=policy.weights).astype(np.int32)
        states = rng.choice(starts, count, p=mdp.start[starts] / mdp.start[starts].sum())
        last = most_steps if mdp.horizon is None else min(most_steps, mdp.horizon)
        for time in range(last):
            stop = mdp.terminal[states]
            if stop.any():
                yield Step(time, runs[stop], states[stop], None, memories[stop], plans[stop])
                runs, states, memories, plans = (array[~stop] for array in (runs, states, memories, plans))
                if not len(runs):
                    return
            actions, after = pilot.act(time, states, memories, plans)
            choices = self._find_choices(states, actions)
            yield Step(time, runs, states, choices, memories, plans)
            states, memories = self._draw_successors(choices, rng), after
        yield Step(last, runs, states, None, memories, plans)

    def tally(self, steps: Iterable[Step], count: int) -> Tally:
        mdp = self.mdp
        tally = Tally(
            lengths=np.zeros(count, np.int32),
            ended=np.zeros(count, np.bool_),
            rewards=np.zeros(count),
            costs={account: np.zeros(count) for account in mdp.costs},
            holds={name: np.zeros(count, np.bool_) for name in self._judges},
            decided={name: np.full(count, OPEN, np.int32) for name in self._judges},
        )
        accounts = [(tally.rewards, mdp.rewards), *((tally.costs[name], mdp.costs[name]) for name in mdp.costs)]
        progress = {name: np.zeros(count, np.int32) for name in self._judges}
        for step in steps:
            runs = step.runs
            if step.choices is None:
                tally.lengths[runs] = step.time
                tally.ended[runs] = ended = mdp.terminal[step.states] | (step.time == mdp.horizon)
            else:
                for totals, amounts in accounts:
                    totals[runs] += mdp.discount**step.time * amounts[step.choices]
            for name, judge in self._judges.items():
                if step.choices is None:
                    tally.holds[name][runs], settled = judge.conclude(progress[name][runs], step, ended)
                else:
                    after = judge.advance(progress[name][runs], step, mdp.actions[step.choices])
                    progress[name][runs], settled = after, judge.settled[after]
                tally.decided[name][runs[settled & (tally.decided[name][runs] == OPEN)]] = step.time
        return tally

    def runs(self, steps: Sequence[Step], tally: Tally, numbers: Iterable[int]) -> Iterator[Run]:
        owners, states, memories, plans = (
            np.concatenate([getattr(step, part) for step in steps]) for part in ("runs", "states", "memories", "plans")
        )
        choices = np.concatenate([step.runs if step.choices is None else step.choices for step in steps])
        for number in numbers:
            own = np.flatnonzero(owners == number)
            path, made = states[own], choices[own[:-1]]
            atoms = {text: label.at_rest[path] for text, label in self._atoms.items()}
            for text, label in self._atoms.items():
                if label.in_step is not None:
                    atoms[text][:-1] = label.in_step[made]
                    atoms[text][-1] &= tally.ended[number]
            verdicts = {name: (bool(tally.holds[name][number]), int(at[number])) for name, at in tally.decided.items()}
            yield Run(int(plans[own[0]]), path, memories[own], made, bool(tally.ended[number]), atoms, verdicts)

    def replay(self, moments: Sequence[Moment]) -> Run:
        """A run that was worked out and not sampled, such as a failing run or a paying loop."""
        numbers = {name: number for number, name in enumerate(self.mdp.action_names)}
        states = np.array([moment.state for moment in moments], np.int32)
        actions = np.array([numbers[moment.action or ""] for moment in moments[:-1]], np.int32)
        choices, zero = self._find_choices(states[:-1], actions), np.zeros(1, np.int32)
        made = [*choices[:, None], None]
        steps = [Step(time, zero, state, made[time], zero, zero) for time, state in enumerate(states[:, None])]
        return next(self.runs(steps, self.tally(steps, 1), [0]))

    def available_action(self, state: int, name: str) -> int:
        """The model's number for an action that a policy takes in this state."""
        names = self.mdp.action_names
        action = names.index(name) if name in names else NO_ACTION
        self._find_choices(np.array([state]), np.array([action]))
        return action

    def _find_choices(self, states: Indices, actions: Indices) -> Indices:
        choices = self._choice_table[states, actions]
        if (choices < 0).any():
            message = f"the policy has no available action when {self.states.show(states[choices.argmin()])}"
            raise fault(message, hint="compile this spec to get a policy for it")
        return choices

    def _draw_successors(self, choices: Indices, rng: np.random.Generator) -> Indices:
        mdp, drawn = self.mdp, np.empty(len(choices), np.int32)
        _draw(mdp.first_outcome, mdp.successors, mdp.probabilities, choices, rng.random(len(choices)), drawn)
        return drawn

    @cached_property
    def _choice_table(self) -> Indices:
        """(states, actions + 1), so that NO_ACTION, which is -1, finds no choice either."""
        table = np.full((self.mdp.state_count, len(self.mdp.action_names) + 1), -1, np.int32)
        table[self.mdp.owners, self.mdp.actions] = np.arange(self.mdp.choice_count, dtype=np.int32)
        return table


@kernel
def _draw(
    first_outcome: Indices, successors: Indices, probabilities: Floats, choices: Indices, luck: Floats, drawn: Indices
) -> None:
    for run in range(len(choices)):
        outcome, last, rest = first_outcome[choices[run]], first_outcome[choices[run] + 1] - 1, luck[run]
        while outcome < last and rest >= probabilities[outcome]:
            rest -= probabilities[outcome]
            outcome += 1
        drawn[run] = successors[outcome]


class _Pilot:
    """`Episode.choose` for many runs at once. States match by value and actions by name."""

    def __init__(self, policy: TablePolicy, states: StateTable, action_names: tuple[str, ...]) -> None:
        self._policy = policy
        self._states = states
        self._own_states = None if policy.states is states else states.match(policy.states)
        numbers = {name: number for number, name in enumerate(action_names)}
        self._model_actions = np.array(
            [*(numbers.get(name, NO_ACTION) for name in policy.actions), NO_ACTION], np.int32
        )
        # The extra column is for product_state -1, which no plan covers.
        self._tables = np.array([np.append(plan.first, np.int32(NO_ACTION)) for plan in policy.plans])
        self._settles = max(plan.settles for plan in policy.plans)

    def act(self, time: int, states: Indices, memories: Indices, plans: Indices) -> tuple[Indices, Indices]:
        """The model's action for each run, and its next memory. Times must come in order."""
        policy = self._policy
        if time <= self._settles:
            for table, plan in zip(self._tables, policy.plans, strict=True):
                first, end = plan.changes[0].searchsorted(np.array([time, time + 1], plan.changes.dtype))
                table[plan.changes[1, first:end]] = plan.changes[2, first:end]
        own = states if self._own_states is None else self._own_states[states]
        if own.min() < 0:
            message = f"the policy does not know the state {self._states.show(states[own.argmin()])}"
            raise fault(message, hint="compile this spec to get a policy for it")
        planned = self._tables[plans, policy.find_product_states(own, memories)]
        actions = np.where(planned == NO_ACTION, policy.fallback[own], planned)
        phase = bisect_right(policy.memory.begins, time) - 1
        after = policy.memory.moves[phase, memories, letters_of(policy.memory.letters, own, actions)]
        return self._model_actions[actions], after


class _Judge:
    """One formula's monitor on many runs at once, through a table of its moves that fills as they are met."""

    def __init__(self, watch: ProductAutomaton) -> None:
        self.watch = watch
        self.settled = np.zeros(1, np.bool_)  # for each memory: nothing that follows can matter
        self._moves = np.full((len(watch.begins), 1, len(watch.alphabet.truths)), UNKNOWN, np.int32)

    def advance(self, memories: Indices, step: Step, actions: Indices) -> Indices:
        watch, phase = self.watch, bisect_right(self.watch.begins, step.time) - 1
        letters = letters_of(watch.letters, step.states, actions)
        unknown = self._moves[phase, memories, letters] == UNKNOWN
        if unknown.any():
            for memory, letter in sorted(set(zip(memories[unknown].tolist(), letters[unknown].tolist(), strict=True))):
                self._moves[phase, memory, letter] = watch.move(phase, memory, letter)
            added = [watch.monitors[0].verdict(state) is not None for (state,) in watch.progress[len(self.settled) :]]
            self.settled = np.append(self.settled, np.array(added, np.bool_))
            self._moves = np.pad(self._moves, ((0, 0), (0, len(added)), (0, 0)), constant_values=UNKNOWN)
        return self._moves[phase, memories, letters]

    def conclude(self, memories: Indices, step: Step, ended: Bools) -> tuple[Bools, Bools]:
        """Whether the formula holds on runs that stop here, and whether that is final."""
        if ended.all():
            return self.watch.at_rest(0, memories, step.states, step.time), ended
        reads_actions = self.watch.letters.shape[1] > 1
        latest = memories if reads_actions else self.advance(memories, step, np.zeros_like(memories))
        at_rest = self.watch.at_rest(0, memories, step.states, step.time)
        return np.where(ended, at_rest, self.watch.for_ever(0, latest)), ended | self.settled[latest]
