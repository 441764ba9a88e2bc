"""Actions as a `MultiDiscrete` space, for a spec in which an action has an array as an argument.

With several families, the first component picks one. Then comes a component for each element of each family's
arguments, counted from the least value. Those of the families that were not picked are ignored.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mdplang.diagnostics import fault
from mdplang.dynamics import Dynamics
from mdplang.dynamics.generative import Actions
from mdplang.language import ir
from mdplang.mdp import Bools
from mdplang.mdp.layout import find_sorted
from mdplang.policy.allowed import Diagram
from mdplang.policy.named import with_actions_under_way

Vectors = NDArray[np.int64]  # (runs, components)


class ArrayActions:
    def __init__(self, program: ir.Program) -> None:
        self._program, self._actions, families = program, program.actions, program.actions.families
        self._picks = int(len(families) > 1)  # how many components pick the family
        self.names = ("action",) * self._picks + tuple(
            f"{family.name}.{name}" for family in families for each in family.arguments for name in each.element_names()
        )
        sizes = [len(families)] * self._picks + [domain.size for family in families for domain in family.domains]
        self.space = spaces.MultiDiscrete(sizes)
        self._sizes = np.array(sizes, np.int64)
        ends = accumulate((len(family.domains) for family in families), initial=self._picks)
        self._parts = [slice(*each) for each in pairwise(ends)]
        self._strides = [np.array(family.strides, np.int64) for family in families]
        self._codes = [None if family.codes is None else np.array(family.codes, np.int64) for family in families]
        self._offsets = list(accumulate(sizes, initial=0))  # of each component in a mask

    def read(self, given: Any, runs: int | None = None) -> Vectors:
        """One action, or one for each of the runs. It may be given by its name."""
        shape = (len(self._sizes),) if runs is None else (runs, len(self._sizes))
        hint = f"give whole numbers of shape {shape}, as `action_space.sample()` does, or names"
        try:
            vectors = np.asarray(given)
        except ValueError:
            raise fault(f"{given!r:.80} is not an action", hint=hint) from None
        if vectors.dtype.kind == "U" and vectors.shape == shape[:-1]:
            return self.vectors(np.array([self._actions.number(name) for name in vectors.ravel().tolist()], np.int64))
        if vectors.shape != shape or vectors.dtype.kind not in "iub":
            raise fault(f"an action of shape {vectors.shape} and type {vectors.dtype} does not fit", hint=hint)
        vectors = vectors.reshape(-1, shape[-1])
        for run, component in np.argwhere((vectors < 0) | (vectors >= self._sizes))[:1]:
            message = f"`{self.names[component]}` of an action cannot be {vectors[run, component]}"
            raise fault(message, hint=f"give a number from 0 to {self._sizes[component] - 1}")
        return vectors.astype(np.int64)

    def numbers(self, vectors: Vectors) -> Actions:
        """NO_ACTION for a combination that no state allows."""
        numbers = np.empty(len(vectors), np.int64)
        for which, (part, strides, listed) in enumerate(zip(self._parts, self._strides, self._codes, strict=True)):
            own = vectors[:, 0] == which if self._picks else slice(None)
            codes = vectors[own, part] @ strides
            positions = codes if listed is None else find_sorted(listed, codes).astype(np.int64)
            numbers[own] = np.where(positions >= 0, self._actions.firsts[which] + positions, ir.NO_ACTION)
        return numbers

    def vectors(self, numbers: Actions) -> Vectors:
        vectors = np.zeros((len(numbers), len(self._sizes)), np.int64)
        families = np.searchsorted(self._actions.firsts, numbers, "right") - 1
        vectors[:, : self._picks] = families[:, None]
        for which, (part, strides, listed) in enumerate(zip(self._parts, self._strides, self._codes, strict=True)):
            positions = numbers[own := families == which] - self._actions.firsts[which]
            codes = positions if listed is None else listed[positions]
            vectors[own, part] = codes[:, None] // strides % self._sizes[part]
        return vectors

    def name(self, vector: Vectors) -> str:
        which, slots = self._slots(vector)
        return self._actions.families[which].text(slots)

    def split(self, mask: NDArray[Any]) -> tuple[NDArray[np.int8], ...]:
        """A mask for each component, as `MultiDiscrete.sample` takes them."""
        copy = mask.astype(np.int8)
        return tuple(copy[..., first:end] for first, end in pairwise(self._offsets))

    def split_each(self, masks: Bools) -> NDArray[np.object_]:
        """The same for each run, as Gymnasium's own vector environments gather tuples."""
        return np.fromiter(zip(*self.split(masks), strict=True), object, len(masks))

    def masks_among(self, available: Bools) -> Bools:
        """For each run, the values that each component has in some available action."""
        masks = np.zeros((len(available), self._offsets[-1] + 1), np.bool_)
        runs, actions = available.nonzero()
        masks[runs[:, None], self._places[actions]] = True
        return masks[:, :-1]

    def mask_in(self, row: Sequence[int]) -> Bools:
        """The same without a list of the actions. A value that only the other components rule out may be left in."""
        if (forced := self._under_way(row)) != ir.NO_ACTION:
            return np.isin(np.arange(self._offsets[-1]), self._places_of(np.array([forced])))
        mask = np.zeros(self._offsets[-1], np.bool_)
        for which, (part, diagram) in enumerate(zip(self._parts, self._diagrams, strict=True)):
            if (possible := diagram.possible_values(row)) is not None:
                mask[which : which + self._picks] = True
                mask[self._offsets[part.start] : self._offsets[part.stop]] = possible
        return mask

    def nearest_among(self, vector: Vectors, available: Bools) -> int:
        """Each element in turn is as near as those before it allow. Another family is the last resort."""
        numbers, which = np.flatnonzero(available), self._slots(vector)[0]
        own = numbers[(numbers >= self._actions.firsts[which]) & (numbers < self._actions.firsts[which + 1])]
        if not len(own):
            return int(numbers[0])
        differences = self._listed[own] - vector
        return int(own[np.lexsort((2 * np.abs(differences) + (differences > 0)).T[::-1])[0]])

    def nearest_in(self, vector: Vectors, row: Sequence[int]) -> int:
        """The same without a list of the actions."""
        if (forced := self._under_way(row)) != ir.NO_ACTION:
            return forced
        least = ([domain.low for domain in family.domains] for family in self._actions.families)
        for which, wanted in (self._slots(vector), *enumerate(least)):
            if (slots := self._diagrams[which].nearest(row, wanted)) is not None:
                return self._actions.number_of(which, slots)
        raise Dynamics(self._program).stuck(row)

    def _slots(self, vector: Vectors) -> tuple[int, list[int]]:
        which = int(vector[0]) * self._picks
        pairs = zip(vector[self._parts[which]].tolist(), self._actions.families[which].domains, strict=True)
        return which, [value + domain.low for value, domain in pairs]

    def _under_way(self, row: Sequence[int]) -> int:
        return int(with_actions_under_way(self._program, np.array([row], np.int64), np.array([ir.NO_ACTION]))[0])

    def _places_of(self, numbers: Actions) -> Vectors:
        """Of each action's components in a mask. Those that it ignores are just past the end."""
        vectors = self.vectors(numbers)
        places = vectors + self._offsets[:-1]
        for which, part in enumerate(self._parts if self._picks else ()):
            places[vectors[:, 0] != which, part] = self._offsets[-1]
        return places

    @cached_property
    def _listed(self) -> Vectors:
        return self.vectors(np.arange(len(self._actions)))

    @cached_property
    def _places(self) -> Vectors:
        return self._places_of(np.arange(len(self._actions)))

    @cached_property
    def _diagrams(self) -> list[Diagram]:
        return [Diagram(self._program, family) for family in self._actions.families]
