"""Seeded runs of any policy on a generative model, many at a time, with the step that decided each formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdplang.diagnostics import SpecError, fault
from mdplang.dynamics import AT_HORIZON, RESTART, Built, reads_action
from mdplang.dynamics.generative import (
    TERMINAL,
    Actions,
    ArrayModel,
    GenerativeModel,
    States,
    StepFunctionModel,
    has_many_combinations,
)
from mdplang.language import ir, walk
from mdplang.logic.memory import JointMonitor, monitors_of
from mdplang.mdp import Bools, Floats, Indices, Label
from mdplang.mdp.states import StateTable, encode, in_range
from mdplang.policy import Policy
from mdplang.policy.forms import Option
from mdplang.policy.lifted import LiftedPolicy
from mdplang.policy.named import NamedPolicy, with_actions_under_way
from mdplang.policy.table import TableEpisodes, TablePolicy
from mdplang.policy.uniform import RandomPolicy
from mdplang.problem.definition import counts_endless_runs
from mdplang.simulation.averages import Averages
from mdplang.variables import show_state

OPEN = -1  # the deciding step of a formula that was still undecided when the run was cut short

_LARGEST_INTERPRETED_MODEL = 20_000  # states
_HINT = "compile this spec to get a policy for it"


@dataclass(frozen=True, eq=False)
class Run:
    states: States  # (steps + 1, width)
    actions: Indices  # (steps,)
    paid: Floats  # (1 + costs, steps) the reward and then each cost, before any discount
    ended: bool  # by a terminal state or the horizon, and not cut short
    atoms: Mapping[ir.Atom, Bools]  # (steps + 1,)
    verdicts: Mapping[str, tuple[bool, int]]  # whether each formula holds, and the deciding step or OPEN
    plan: int  # this, the memories and the modes are 0 unless the policy is a table
    memories: Indices  # (steps + 1,)
    modes: Indices  # (steps + 1,) of the plan, as it chooses each action

    @property
    def numbers(self) -> Indices:
        """The states, if it ran on a model's arrays."""
        return self.states[:, 0]


class Frame(NamedTuple):
    """Some runs at one step. Runs that stop there have NO_ACTION, and are paid nothing."""

    runs: Indices
    states: States
    atoms: Bools
    memories: Indices
    modes: Indices
    actions: Actions
    paid: Floats  # (runs, 1 + costs)


class Simulator:
    def __init__(
        self,
        program: ir.Program,
        model_with: Callable[[Sequence[ir.Expr]], GenerativeModel],
        built: Built | None = None,
    ) -> None:
        """`model_with` gives a model that observes these atoms. `built` is given if that runs on the arrays."""
        self.program, self._built = program, built
        mdp = built.mdp if built else None
        self.may_end = bool(mdp.terminal.any()) if mdp else program.terminal != ir.Const("bool", False)
        self._state_count = mdp.state_count if mdp else 0
        # One for each formula, since the combinations of their states can be far more than their sum.
        self.monitors = {monitor.name: JointMonitor([monitor]) for monitor in monitors_of(program)}
        self.atoms = list(dict.fromkeys(atom for monitor in self.monitors.values() for atom in monitor.atoms))
        self.model = model_with([atom.condition for atom in self.atoms])
        self.without_masks = self.model if isinstance(self.model, StepFunctionModel) and not self.model.masks else None

    @staticmethod
    def of_step_function(program: ir.Program) -> Simulator:
        return Simulator(
            program,
            lambda atoms: StepFunctionModel(program, atoms, masks=not has_many_combinations(program)),
        )

    @staticmethod
    def of_arrays(program: ir.Program, built: Built, label: Callable[[ir.Expr], Label], drawn: bool) -> Simulator:
        """`drawn` asks for each payment as it was drawn. The expected ones are quicker, and give the same means."""
        step_function = None
        if drawn and program.rules:
            step_function = StepFunctionModel(program, compiled=len(built.states) > _LARGEST_INTERPRETED_MODEL or None)
        mdp, states = built.mdp, built.states
        return Simulator(program, lambda atoms: ArrayModel(mdp, states, [*map(label, atoms)], (), step_function), built)

    def steps_that_matter(self, policy: Policy | Option, weight: float) -> float:
        """After how many steps the discount is below `weight`, every deadline has passed and every plan has settled."""
        if self.program.horizon is not None or self.program.discount == 1:
            return math.inf
        return self.last_change(policy) + math.ceil(math.log(weight, self.program.discount))

    def sample(
        self,
        policy: Policy | Option,
        count: int,
        rng: np.random.Generator,
        most_steps: int,
        *,
        patience: float = math.inf,
        record: bool = False,
        warm_up: int | None = None,
    ) -> Runs:
        """`record` keeps every step. `warm_up` asks for each run's averages, which leave out that many steps.

        Where the spec lets runs go on for ever at full weight, they are also cut once none has ended or decided a
        formula for `patience` steps, for as long again as the last such event took, and for long enough to cross the
        model. Recorded runs are only examples: they need not cross it, but entering a new state is an event too.
        """
        program, model, horizon = self.program, self.model, self.program.horizon
        endless = counts_endless_runs(program) and program.discount == 1 and horizon is None
        patience = max(patience, 2 * self._state_count * (not record)) if endless else math.inf
        is_new = np.ones(self._state_count, np.bool_) if endless and record and self._built else None
        episodes = _begin(self, policy, count, rng)
        found, last_change = Runs(self, count, episodes.plans, record, warm_up), self.last_change(policy)
        reads_actions = any(monitor.reads_actions for monitor in self.monitors.values())
        kept = episodes.memories, episodes.modes
        runs, states = np.arange(count), np.zeros((count, model.width), np.int64)
        if isinstance(policy, Option):
            states[:] = self._state_with(policy.as_table().states[policy.start])
        else:
            model.step_all(states, np.full(count, RESTART, np.int64), rng)
        for time in range(most_steps + 1):
            seen = model.observe_all(states, np.full(len(runs), AT_HORIZON) if time == horizon else None)
            ended = np.ones(len(runs), np.bool_) if time == horizon else seen[:, TERMINAL]
            if isinstance(policy, Option):
                ended = ended | np.isin(model.find(states, policy.as_table().states), policy.goals)
            if np.count_nonzero(ended):  # much quicker than `any` on a few runs
                stopping, going = ended.nonzero()[0], (~ended).nonzero()[0]
                found.stop(time, runs[stopping], states[stopping], seen[stopping], kept, ended=True)
                runs, states, seen = runs[going], states.take(going, axis=0), seen.take(going, axis=0)
            if is_new is not None and np.count_nonzero(is_new[states[:, 0]]):
                is_new[states[:, 0]], found.last_event = False, time
            idle_since = max(found.last_event, last_change)
            if not len(runs) or time == most_steps or time >= idle_since + max(patience, found.last_event):
                break
            memories, modes = (each[runs] if record else runs for each in kept)
            actions = episodes.act(time, runs, states)
            if self.without_masks:
                available = self.without_masks.allows(states, actions)
            else:  # NO_ACTION reads the column TERMINAL, which is false here
                available = seen[np.arange(len(runs)), model.columns.available.start + actions]
            if np.count_nonzero(available) < len(runs):
                if isinstance(policy, NamedPolicy):
                    raise policy.fault_in(model.values(states).rows[available.argmin()].tolist())
                raise self._unavailable(policy, states, actions, int(available.argmin()))
            atoms = (model.observe_all(states, actions) if reads_actions else seen)[:, model.columns.atoms]
            before = states.copy() if record or warm_up is not None else states
            paid = model.step_all(states, actions, rng).T
            found.step(time, Frame(runs, before, atoms, memories, modes, actions, paid))
        if len(runs):
            found.stop(time, runs, states, seen, kept, ended=False)
        return found

    def replay(self, states: States, actions: Actions, paid: Floats) -> Run:
        """A run that was worked out and not sampled, such as a failing run. `paid` is as in `Run`."""
        model, steps, zero = self.model, len(actions), np.zeros(1, np.int32)
        found = Runs(self, 1, zero, record=True)
        atoms = model.observe_all(states[:-1], actions)[:, model.columns.atoms]
        for time in range(steps):
            now = slice(time, time + 1)
            found.step(time, Frame(zero, states[now], atoms[now], zero, zero, actions[now], paid.T[now]))
        seen = model.observe_all(states[-1:])
        ended = bool(seen[0, TERMINAL]) or steps == self.program.horizon
        found.stop(steps, zero, states[-1:], seen, (zero, zero), ended)
        return found.run(0)

    def _unavailable(self, policy: Policy | Option, states: States, actions: Actions, run: int) -> SpecError:
        message, hint = f"the policy has no available action when {self.model.values(states).show(run)}", _HINT
        if not isinstance(policy, TablePolicy | LiftedPolicy | Option):
            hint = f"it chose `{self.program.actions[int(actions[run])].name}`, which its guard forbids there"
        return fault(message, hint=hint)

    def _state_with(self, values: Mapping[str, Any]) -> Sequence[int]:
        if self._built:
            return [self._built.states.index(values)]
        variables = self.program.variables
        if not in_range(variables, np.array([row := encode(variables, values)]))[0]:
            raise fault(f"the model has no state {show_state(variables, row)} to start from", hint=_HINT)
        return row

    def last_change(self, policy: Policy | Option) -> int:
        """The last step at which a deadline passes, or a plan changes."""
        table = policy.table if isinstance(policy, LiftedPolicy) else policy
        plans = table.plans if isinstance(table, TablePolicy) else ()
        return max([0, *(monitor.begins[-1] for monitor in self.monitors.values()), *(plan.settles for plan in plans)])


class Runs:
    """What a batch of runs came to. Each array has an entry for each run."""

    def __init__(
        self, simulator: Simulator, count: int, plans: Indices, record: bool, warm_up: int | None = None
    ) -> None:
        program, monitors = simulator.program, simulator.monitors
        self.lengths, self.ended = np.zeros(count, np.int32), np.zeros(count, np.bool_)
        self._totals = np.zeros((1 + len(program.accounts), count))
        self.rewards = self._totals[0]  # discounted, like the costs
        self.costs = dict(zip(program.accounts, self._totals[1:], strict=True))
        self.holds = {name: np.zeros(count, np.bool_) for name in monitors}  # if undecided, as if it stayed so for ever
        # Cut short where no such guess can be made, as for `G F a`. Then `holds` means nothing.
        self.inconclusive = {name: np.zeros(count, np.bool_) for name in monitors}
        self.decided = {name: np.full(count, OPEN, np.int32) for name in monitors}
        self.averages = None if warm_up is None else Averages(program, count, warm_up)
        self.last_event = 0  # the last step at which a run ended, or decided a formula
        self._simulator, self._discount, self._plans = simulator, float(program.discount), plans
        self._memories = {name: np.zeros(count, np.int64) for name in monitors}
        self._columns = {name: list(map(simulator.atoms.index, each.atoms)) for name, each in monitors.items()}
        self._frames: list[Frame] | None = [] if record else None

    @cached_property
    def record(self) -> Frame:
        """Every step of every run, in the order of time."""
        assert self._frames is not None
        return Frame._make(map(np.concatenate, zip(*self._frames, strict=True)))

    def run(self, number: int) -> Run:
        own = np.flatnonzero(self.record.runs == number)
        _, states, atoms, memories, modes, actions, paid = Frame._make(part[own] for part in self.record)
        ended, signals = bool(self.ended[number]), dict(zip(self._simulator.atoms, atoms.T, strict=True))
        for atom, signal in signals.items():
            signal[-1] &= ended or not reads_action(atom.condition)  # a run that was cut has not `ended`
        verdicts = {name: (bool(self.holds[name][number]), int(at[number])) for name, at in self.decided.items()}
        plan = int(self._plans[number])
        return Run(states, actions[:-1], paid[:-1].T, ended, signals, verdicts, plan, memories, modes)

    def step(self, time: int, frame: Frame) -> None:
        runs = frame.runs if len(frame.runs) < len(self.ended) else slice(None)
        for account, amounts in enumerate(self._discount**time * frame.paid.T):
            self._totals[account][runs] += amounts
        if self.averages and time >= self.averages.warm_up:
            self.averages.add(runs, self._simulator.model.values(frame.states), frame.actions, frame.paid)
        for name, monitor in self._simulator.monitors.items():
            memories = self._memories[name]
            memories[runs] = after = monitor.step_all(memories[runs], frame.atoms[:, self._columns[name]], time)
            self._decide(name, frame.runs[monitor.is_decided(after)], time)
        if self._frames is not None:
            self._frames.append(frame)

    def stop(
        self, time: int, runs: Indices, states: States, seen: Bools, kept: tuple[Indices, Indices], ended: bool
    ) -> None:
        """`kept` are the policy's memories and modes, for all the runs."""
        self.lengths[runs], self.ended[runs], self.last_event = time, ended, time
        if self.averages and ended:
            self.averages.end(runs, self._simulator.model.values(states))
        elif self.averages:
            self.averages.cut(runs, time)
        atoms = seen[:, self._simulator.model.columns.atoms]
        for name, monitor in self._simulator.monitors.items():
            latest: Indices = self._memories[name][runs]
            truths = atoms[:, self._columns[name]]
            if ended:
                self.holds[name][runs] = monitor.verdicts_all(latest, truths, time, True)[:, 0]
            else:
                latest = latest if monitor.reads_actions else monitor.step_all(latest, truths, time)
                self.holds[name][runs] = holds = monitor.for_ever(0, latest, True)
                self.inconclusive[name][runs] = ~holds & ~monitor.for_ever(0, latest, False)
            self._decide(name, runs if ended else runs[monitor.is_decided(latest)], time)
        if self._frames is not None:
            actions, paid = np.full(len(runs), ir.NO_ACTION), np.zeros((len(runs), len(self._totals)))
            self._frames.append(Frame(runs, states, atoms, kept[0][runs], kept[1][runs], actions, paid))

    def _decide(self, name: str, runs: Indices, time: int) -> None:
        if len(runs) and len(fresh := runs[self.decided[name][runs] == OPEN]):
            self.decided[name][fresh], self.last_event = time, time


class _Episodes:
    """An episode for each run, asked one by one."""

    def __init__(self, simulator: Simulator, policy: Policy, count: int, rng: np.random.Generator) -> None:
        self._model, self._program = simulator.model, simulator.program
        self._episodes = [policy.episode(seed) for seed in rng.integers(2**63, size=count).tolist()]
        self.plans = self.memories = self.modes = np.zeros(count, np.int32)

    def act(self, time: int, runs: Indices, states: States) -> Actions:
        values = self._model.values(states)
        names = [self._episodes[run].act(values[position]) for position, run in enumerate(runs.tolist())]
        numbers = [self._number(name, values, position) for position, name in enumerate(names)]
        return with_actions_under_way(self._program, values.rows, np.array(numbers, np.int64))

    def _number(self, name: object, values: StateTable, position: int) -> int:
        hint: str | None = "`act` must give an action's full name"
        try:
            if isinstance(name, str):
                return self._program.actions.number(name)
        except SpecError as error:
            hint = error.diagnostics[0].hint
        raise fault(f"the policy chose {name!r}, which is not an action, when {values.show(position)}", hint=hint)


class _NamedEpisodes:
    def __init__(self, simulator: Simulator, policy: NamedPolicy, count: int) -> None:
        self._model, self._policy = simulator.model, policy
        self.plans = self.memories = self.modes = np.zeros(count, np.int32)

    def act(self, time: int, runs: Indices, states: States) -> Actions:
        return self._policy.actions(self._model.values(states).rows)


class _RandomEpisodes:
    def __init__(self, simulator: Simulator, policy: RandomPolicy, count: int, rng: np.random.Generator) -> None:
        self._simulator, self._policy, self._rng = simulator, policy, rng
        self.plans = self.memories = self.modes = np.zeros(count, np.int32)

    def act(self, time: int, runs: Indices, states: States) -> Actions:
        if tester := self._simulator.without_masks:
            return self._policy.actions(states, lambda own, drawn: tester.allows(states[own], drawn), self._rng)
        model = self._simulator.model
        return self._policy.among(model.observe_all(states)[:, model.columns.available], self._rng)


class _TableEpisodes:
    """The same for a table, in array operations. States match by value and actions by name."""

    def __init__(
        self, simulator: Simulator, policy: TablePolicy | LiftedPolicy, count: int, rng: np.random.Generator
    ) -> None:
        self._model, self._policy = simulator.model, policy
        self._episodes = TableEpisodes(policy if isinstance(policy, TablePolicy) else policy.table, count, rng)
        numbers = {action.name: number for number, action in enumerate(simulator.program.actions)}
        self._numbers = np.array(
            [*(numbers.get(name, ir.NO_ACTION) for name in policy.actions), ir.NO_ACTION], np.int64
        )
        self.plans, self.memories, self.modes = self._episodes.plans, self._episodes.memories, self._episodes.modes

    def act(self, time: int, runs: Indices, states: States) -> Actions:
        model, policy = self._model, self._policy

        def rows_of(which: Bools | slice) -> Indices:
            return model.values(states[which]).rows_as(policy.variables)

        if isinstance(policy, TablePolicy):
            return self._numbers.take(self._choose(time, runs, model.find(states, policy.states), rows_of))
        representatives = policy.representatives(rows := rows_of(slice(None)))
        chosen = self._choose(time, runs, policy.table.states.find_rows(representatives), representatives.__getitem__)
        return self._numbers.take(policy.lift(rows, chosen))

    def _choose(self, time: int, runs: Indices, known: Indices, rows_of: Callable[[Bools], Indices]) -> Indices:
        if not np.count_nonzero(unknown := known < 0):
            return self._episodes.choose(time, runs, known)
        chosen = np.empty(len(runs), np.int32)
        chosen[~unknown] = self._episodes.choose(time, runs[~unknown], known[~unknown])
        chosen[unknown] = self._episodes.policy.extrapolate(rows_of(unknown))
        return chosen


def _begin(
    simulator: Simulator, policy: Policy | Option, count: int, rng: np.random.Generator
) -> _Episodes | _NamedEpisodes | _RandomEpisodes | _TableEpisodes:
    if isinstance(policy, RandomPolicy):
        return _RandomEpisodes(simulator, policy, count, rng)
    if isinstance(policy, NamedPolicy):
        return _NamedEpisodes(simulator, policy, count)
    policy = policy.as_table() if isinstance(policy, Option) else policy
    if isinstance(policy, TablePolicy | LiftedPolicy):
        return _TableEpisodes(simulator, policy, count, rng)
    return _Episodes(simulator, policy, count, rng)


def pays_at_random(program: ir.Program) -> bool:
    """Whether a payment may depend on a draw. If none does, each equals its expectation."""
    random: set[str | int] = set()  # the variables, and the numbers of the locals, that a draw has affected

    def is_random(parts: object) -> bool:
        return any(
            isinstance(node, ir.Sample | ir.Draw)
            or (isinstance(node, ir.Read) and not node.old and node.variable.name in random)
            or (isinstance(node, ir.Local) and node.number in random)
            for node in walk(parts)
        )

    def payments(block: ir.Block, by_chance: bool) -> Iterator[bool]:
        for statement in block:
            if isinstance(statement, ir.If):
                yield from payments(statement.then + statement.otherwise, by_chance or is_random(statement.condition))
            elif isinstance(statement, ir.Pay):
                yield by_chance or is_random(statement)
            elif isinstance(statement, ir.Assign | ir.Let) and (by_chance or is_random(statement)):
                random.add(statement.variable.name if isinstance(statement, ir.Assign) else statement.local.number)

    blocks = program.before, *(rule.body for rule in program.rules), program.after
    return any(any(payments(block, False)) for block in blocks)
