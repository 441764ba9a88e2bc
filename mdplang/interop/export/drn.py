"""Storm's explicit format, DRN.

Every state needs a choice there, so a terminal state loops for no reward and has the label `terminal`. The format has
no discount, horizon or start distribution: the property gives the first two, and each possible start is `init`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdplang import progress
from mdplang.mdp import Bools, Floats, Mdp, graph
from mdplang.solve.ranking import ceiling_of
from mdplang.storage import PathLike, replacing

Texts = NDArray[np.object_]

_OUTCOMES_AT_ONCE = 1 << 19


class Question(NamedTuple):
    """The value without requirements is `offset` plus `sign` times Storm's answer to `property`."""

    property: str
    sign: int = 1
    offset: float = 0.0

    def __str__(self) -> str:
        return f"{f'{self.offset!r} ' * bool(self.offset)}{'minus ' * (self.sign < 0)}Storm's {self.property}"


def _question(mdp: Mdp) -> tuple[Question | None, dict[str, Floats]]:
    """With any reward model that it needs. There is none where a loop of an undiscounted model may pay."""
    if mdp.discount < 1 or mdp.horizon is not None:
        bounds = f"<={mdp.horizon}" * (mdp.horizon is not None) + f"discount={mdp.discount}" * (mdp.discount < 1)
        return Question(f'R{{"reward"}}max=? [C{bounds}]'), {}
    if mdp.rewards.min(initial=0) >= 0 and not graph.end_components(mdp)[1].any():
        return Question('R{"reward"}max=? [F "terminal"]'), {}
    # Storm gives a policy that never ends an infinite total, so only a minimum leaves those out as we do. Its
    # minimum can be wrong if a loss is negative, so what is paid once, as at a goal, is moved into the offset.
    components, ceiling = graph.components(mdp), np.zeros(mdp.state_count)
    if mdp.rewards[graph.stays_within(mdp, components)].max(initial=0) > 0:
        return None, {}
    if mdp.rewards.max(initial=0) > 0:
        ceiling = np.nan_to_num(ceiling_of(mdp, components, ceiling, 0.0), neginf=0)
    losses = np.maximum(ceiling[mdp.owners] - mdp.rewards - mdp.transitions @ ceiling, 0.0)
    return Question('R{"loss"}min=? [F "terminal"]', -1, float(mdp.start @ ceiling)), {"loss": losses}


def write_drn(path: PathLike, mdp: Mdp, labels: Mapping[str, Bools]) -> Question | None:
    """A label or an account whose name Storm or this file already uses gains an underscore."""
    question, needed = _question(mdp)
    accounts = dict(zip(_words(mdp.costs, ["reward", "loss"]), mdp.costs.values(), strict=True)) | needed
    mdp = replace(mdp, costs=accounts)
    masks = {"init": mdp.start > 0, "terminal": mdp.terminal}
    masks.update(zip(_words(labels, [*masks, "deadlock"]), labels.values(), strict=True))
    header = [
        *([f"// The value is {question}"] if question else []),
        *(f"// State {state} starts with probability {mdp.start[state]}" for state in np.flatnonzero(mdp.start)),
        "@type: MDP",
        "@parameters\n",
        "@reward_models",
        " ".join(["reward", *accounts]),
        f"@nr_states\n{mdp.state_count}",
        f"@nr_choices\n{mdp.choice_count + mdp.terminal.sum()}",
        "@model\n",
    ]
    with replacing(path) as file, progress.task("Writing DRN", mdp.state_count) as update:
        file.write("\n".join(header).encode())
        for states in _batches(mdp):
            file.write("".join(_lines(mdp, masks, states).tolist()).encode())
            update(states.stop)
    return question


def _words(names: Iterable[str], taken: list[str]) -> Iterator[str]:
    used = set(taken)
    for name in names:
        word = re.sub(r'[\s\[\]"]', "_", name) or "_"
        while word in used:
            word += "_"
        used.add(word)
        yield word


def _batches(mdp: Mdp) -> Iterator[slice]:
    before = mdp.first_outcome[mdp.first_choice[:-1]] + np.arange(mdp.state_count)
    firsts = np.unique(before // _OUTCOMES_AT_ONCE, return_index=True)[1].tolist()
    return map(slice, firsts, [*firsts[1:], mdp.state_count])


def _lines(mdp: Mdp, masks: Mapping[str, Bools], states: slice) -> Texts:
    """The pieces of text for these states, in order: one for each state and choice, and two for each outcome."""
    first_choice = mdp.first_choice[states.start : states.stop + 1]
    choices = slice(first_choice[0], first_choice[-1])
    first_outcome = mdp.first_outcome[choices.start : choices.stop + 1]
    outcomes = slice(first_outcome[0], first_outcome[-1])
    first_choice, first_outcome = first_choice - choices.start, first_outcome - outcomes.start
    owners = np.repeat(np.arange(len(first_choice) - 1), np.diff(first_choice))
    choice_of = np.repeat(np.arange(len(owners)), np.diff(first_outcome))
    # Storm fills its rows from left to right.
    order = np.argsort(choice_of * mdp.state_count + mdp.successors[outcomes])

    heads = _texts(np.arange(states.start, states.stop), "state {}")
    for name, mask in masks.items():
        heads[mask[states]] += f" {name}"
    heads += "\n"
    ends = np.flatnonzero(mdp.terminal[states])
    nothing = ", ".join("0" * (1 + len(mdp.costs)))
    heads[ends] += _texts(ends + states.start, f"\taction __NOLABEL__ [{nothing}]\n\t\t{{}} : 1\n")

    actions = np.array([f"\taction {word} [" for word in _words(mdp.action_names, ["__NOLABEL__"])], np.object_)
    offers = actions[mdp.actions[choices]] + _texts(mdp.rewards[choices], "{}")
    for amounts in mdp.costs.values():
        offers += _texts(amounts[choices], ", {}")

    pieces = np.empty(len(heads) + len(offers) + 2 * len(order), np.object_)
    pieces[np.arange(len(heads)) + first_choice[:-1] + 2 * first_outcome[first_choice[:-1]]] = heads
    pieces[owners + 1 + np.arange(len(offers)) + 2 * first_outcome[:-1]] = offers + "]\n"
    places = owners[choice_of] + choice_of + 2 + 2 * np.arange(len(order))
    pieces[places] = _texts(mdp.successors[outcomes][order], "\t\t{} : ")
    pieces[places + 1] = _texts(mdp.probabilities[outcomes][order], "{}\n")
    return pieces


def _texts(numbers: NDArray[Any], pattern: str) -> Texts:
    """Each different number is formatted once."""
    different, positions = np.unique(numbers, return_inverse=True)
    return np.array(list(map(pattern.format, different.tolist())), np.object_)[positions]
