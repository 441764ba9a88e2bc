"""A policy for a model whose states were never listed: a table over classes of them, and the way to and from those."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mdplang.actions import Action
from mdplang.diagnostics import fault
from mdplang.mdp import Floats, Indices
from mdplang.mdp.layout import offsets, spread
from mdplang.mdp.states import StateTable, as_state, in_range
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.policy.table import FORMAT_VERSION, TableEpisode, TablePolicy
from mdplang.storage import PathLike, write_archive
from mdplang.variables import Variable

if TYPE_CHECKING:
    from mdplang.diagrams import Classifier
    from mdplang.symbolic.symmetry import Members, Symmetry

_MOST_TRIED = 1 << 20  # pairs of a state and an action, at once


@dataclass(frozen=True, eq=False)
class Orbits:
    """A state is represented by the one with its interchangeable members in rising order."""

    symmetry: Symmetry

    def representatives(self, states: StateTable, rows: Indices) -> Indices:
        found = rows.copy()
        for members in self.symmetry.classes:
            found[:, members.slots] = np.take_along_axis(rows[:, members.slots], _order(rows, members)[..., None], 1)
        return found

    def actions(self, states: StateTable, rows: Indices, actions: Indices) -> Indices:
        """What these actions of their representatives are in these states."""
        given = self.symmetry.actions[actions]
        own = given.copy()
        for members in self.symmetry.classes:
            own[np.arange(len(rows))[:, None, None], members.columns[_order(rows, members)]] = given[:, members.columns]
        return self.symmetry.number(own)

    def reads(self, variable: Variable) -> bool:
        return True

    def to_archive(self) -> dict[str, Any]:
        classes = enumerate(self.symmetry.classes)
        parts = {f"orbit_{name}_{number}": part for number, each in classes for name, part in each._asdict().items()}
        return {"orbit_actions": self.symmetry.actions, **parts}

    @staticmethod
    def from_archive(arrays: Mapping[str, Any], table: TablePolicy) -> Orbits:
        from mdplang.symbolic.symmetry import Members, Symmetry

        count = sum(name.startswith("orbit_slots_") for name in arrays)
        classes = tuple(Members(*(arrays[f"orbit_{name}_{n}"] for name in Members._fields)) for n in range(count))
        found = Orbits(Symmetry(classes, arrays["orbit_actions"]))
        found.actions(table.states, table.states.rows[:1], np.array([len(table.actions) - 1]))  # fails if damaged
        return found


def _order(rows: Indices, members: Members) -> Indices:
    """For each row, the member at each place of the sorted one."""
    return np.lexsort(np.moveaxis(rows[:, members.slots], 2, 0)[::-1])


@dataclass(frozen=True, eq=False)
class Blocks:
    """Decision diagrams give a state's block, and tell which of its actions does what an action does in the block."""

    blocks: Classifier  # from 1; 0 for a state that the model never reaches
    signatures: Classifier | None = None  # of the choices. None if the table holds each state's own action
    roots: Indices | None = None  # (2, actions): where each one's descent of those begins, and its position in its rule

    def representatives(self, states: StateTable, rows: Indices) -> Indices:
        blocks = self.blocks(_codes(states, rows)).astype(np.int64) * in_range(states.variables, rows)
        return np.where(blocks[:, None] > 0, states.rows[blocks - 1], rows)

    def actions(self, states: StateTable, rows: Indices, actions: Indices) -> Indices:
        if self.signatures is None or self.roots is None:
            return actions
        codes, found, count = _codes(states, rows), actions.copy(), self.roots.shape[1]
        wanted = self._signatures(_codes(states, self.representatives(states, rows)), actions)
        unlike = np.flatnonzero(self._signatures(codes, actions) != wanted)
        for part in np.array_split(unlike, 1 + len(unlike) * count // _MOST_TRIED) if len(unlike) else ():
            each = self._signatures(codes[part].repeat(count, axis=0), np.tile(np.arange(count), len(part)))
            found[part] = (each.reshape(-1, count) == wanted[part, None]).argmax(axis=1)
        return found

    def signatures_of(self, states: StateTable, actions: Indices) -> Floats:
        return self._signatures(_codes(states, states.rows), actions)

    def reads(self, variable: Variable) -> bool:
        return any(variable.slot in each.columns for each in (self.blocks, self.signatures) if each)

    def by_action(self, action_column: int) -> Iterator[Classifier]:
        """The signature of each action in each state."""
        for root, position in self.roots.T.tolist() if self.roots is not None else ():
            assert self.signatures is not None
            columns, shifts, lows, highs, _ = self.signatures
            while columns[root] == action_column:
                root = int((highs if position >> shifts[root] & 1 else lows)[root])
            yield self.signatures.below(root)

    def _signatures(self, codes: Indices, actions: Indices) -> Floats:
        assert self.signatures is not None and self.roots is not None
        roots, codes[:, -1] = self.roots[:, actions]
        return self.signatures.values[self.signatures.descend(codes, roots)]

    def to_archive(self) -> dict[str, Any]:
        diagrams = {"block": self.blocks, **({"signature": self.signatures} if self.signatures else {})}
        parts = {f"{kind}_{name}": part for kind, each in diagrams.items() for name, part in each._asdict().items()}
        return parts | ({} if self.roots is None else {"signature_roots": self.roots})

    @staticmethod
    def from_archive(arrays: Mapping[str, Any], table: TablePolicy) -> Blocks:
        from mdplang.diagrams import Classifier

        def diagram(kind: str) -> Classifier:
            found = Classifier(*(arrays[f"{kind}_{name}"] for name in Classifier._fields))
            found.verify(table.states.rows.shape[1] + 1)
            return found

        blocks, roots = diagram("block"), arrays.get("signature_roots")
        table.states.rows[blocks.values.astype(np.int64) - 1]  # fails if damaged
        if roots is None:
            return Blocks(blocks)
        signatures = diagram("signature")
        if roots.shape != (2, len(table.actions)) or not 0 <= roots[0].min() <= roots[0].max() < len(signatures.values):
            raise ValueError("the actions do not fit their diagrams")
        return Blocks(blocks, signatures, roots)


def _codes(states: StateTable, rows: Indices) -> Indices:
    """With a column for the action."""
    codes = np.zeros((len(rows), rows.shape[1] + 1), np.int32)
    for variable in states.variables:
        slots = slice(variable.slot, variable.slots.stop)
        codes[:, slots] = rows[:, slots] - np.int64(variable.low)
    return codes


@dataclass(frozen=True, eq=False, repr=False)
class LiftedPolicy:
    table: TablePolicy  # over the representatives
    classes: Orbits | Blocks

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.table.variables

    @property
    def actions(self) -> tuple[str, ...]:
        return self.table.actions

    @property
    def weights(self) -> Floats:
        """The odds of the coin."""
        return self.table.weights

    @property
    def kind(self) -> str:
        return type(self.classes).__name__.lower()

    def __repr__(self) -> str:
        return f"LiftedPolicy({len(self.table.states)} {self.kind}, {len(self.table.plans)} plans)"

    def episode(self, seed: int | np.random.Generator | None = None) -> LiftedEpisode:
        return LiftedEpisode(self, seed)

    def representatives(self, rows: Indices) -> Indices:
        return self.classes.representatives(self.table.states, rows)

    def lift(self, rows: Indices, actions: Indices) -> Indices:
        """The actions of these states' representatives, as their own. NO_ACTION stays."""
        found, acting = np.full(len(rows), NO_ACTION, np.int32), np.flatnonzero(actions >= 0)
        found[acting] = self.classes.actions(self.table.states, rows[acting], actions[acting])
        return found

    def on(self, states: StateTable) -> TablePolicy:
        """The same behaviour as a table over these states."""
        table, rows = self.table, states.rows_as(self.variables)
        known = table.states.find_rows(representatives := self.representatives(rows))
        fallback = table.fallback[known]
        if (unknown := known < 0).any():
            fallback[unknown] = table.extrapolate(representatives[unknown])
        classes, memories = table.product_states
        firsts = offsets(np.bincount(classes, minlength=len(table.states) + 1))
        owners, places = spread(firsts, np.where(unknown, len(table.states), known))
        sources = np.argsort(classes, kind="stable").astype(np.int32)[places]

        def lifted(plan: Plan) -> Plan:
            product_states, actions = (pulled := plan.pull(sources)).decisions()
            return pulled.with_actions(self.lift(rows[owners[product_states]], actions))

        moves, letters = table.memory.with_idle_letter().moves, table.memory.letters[known]
        for action in range(letters.shape[1] * (letters.shape[1] > 1)):
            offered = np.flatnonzero(self._offers(representatives, action) & ~unknown)
            own = self.lift(rows[offered], np.full(len(offered), action))
            letters[offered, own] = table.memory.letters[known[offered], action]
        letters[unknown] = moves.shape[2] - 1
        return replace(
            table,
            states=StateTable(self.variables, rows),
            plans=tuple(map(lifted, table.plans)),
            product_states=np.array([owners, memories[sources]], np.int32),
            memory=replace(table.memory, moves=moves, letters=letters),
            fallback=self.lift(rows, fallback),
            successors=None,
        )

    def _offers(self, representatives: Indices, action: int) -> Any:
        """Whether the table may take the action there."""
        table, taken = self.table, self.table.fallback == action
        for product_states, actions in (plan.decisions() for plan in table.plans):
            taken[table.product_states[0][product_states[actions == action]]] = True
        return taken[table.states.find_rows(representatives)]

    def save(self, path: PathLike) -> None:
        facts, arrays = self.table.to_archive()
        facts, arrays = facts | {"classes": self.kind}, arrays | self.classes.to_archive()
        write_archive(path, "policy", FORMAT_VERSION, facts, arrays)


class LiftedEpisode(TableEpisode):
    def __init__(self, policy: LiftedPolicy, seed: int | np.random.Generator | None) -> None:
        super().__init__(policy.table, np.random.default_rng(seed), policy.representatives)
        self._lifted = policy
        hidden = [each.name for each in policy.variables if each.role == "hidden" and policy.classes.reads(each)]
        self._needed = [] if policy.table.successors else hidden

    def act(self, state: Mapping[str, Any] | int) -> Action:
        """The action to take in this state. Call it once a step.

        On the first step, a variable that is left out has its initial value. `time` can always be.
        """
        table, given = self.policy, as_state(self._lifted.variables, state)
        if self.step and (missing := [name for name in self._needed if name not in given]):
            raise fault(f"this policy cannot work out `{missing[0]}`", hint="give it with the state")
        action = table.number(super().act(given))
        rows = np.array([self._belief.with_hidden(self._row)])
        return table.action(int(self._lifted.lift(rows, np.array([action]))[0]))
