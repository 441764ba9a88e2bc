"""A model for Storm, Graphviz and networkx."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdplang import progress
from mdplang.limits import Limit
from mdplang.mdp import Bools, Floats, Mdp, graph
from mdplang.mdp.states import StateTable
from mdplang.solve.ranking import ceiling_of
from mdplang.storage import PathLike, replacing, write_text

if TYPE_CHECKING:
    from networkx import MultiDiGraph

Texts = NDArray[np.object_]

_OUTCOMES_AT_ONCE = 1 << 19

DOT_EDGES = Limit("dot_edges", 1_000_000, "transitions")

GRAPH_EDGES = Limit("graph_edges", 5_000_000, "transitions")


class Question(NamedTuple):
    """The value without requirements is `offset` plus `sign` times Storm's answer to `property`."""

    property: str
    sign: int = 1
    offset: float = 0.0

    def __str__(self) -> str:
        return f"{f'{self.offset!r} ' * bool(self.offset)}{'minus ' * (self.sign < 0)}Storm's {self.property}"


def _question(mdp: Mdp, is_average: bool) -> tuple[Question | None, dict[str, Floats]]:
    """With any reward model that it needs. There is none where a loop of an undiscounted model may pay."""
    if is_average and mdp.rewards.min(initial=0) >= 0:
        return Question('R{"reward"}max=? [LRA]'), {}
    if is_average:  # Storm may never stop on a negative average
        most = float(mdp.rewards.max(initial=0))
        return Question('R{"loss"}min=? [LRA]', -1, most), {"loss": most - mdp.rewards}
    if mdp.discount < 1 or mdp.horizon is not None:
        # Drawing the start takes a step, which the bound and the discount must not count.
        draws = _draws_start(mdp)
        bound = "" if mdp.horizon is None else f"<={mdp.horizon + draws}"
        discount = f"discount={mdp.discount}" * (mdp.discount < 1)
        if draws and discount:
            return Question(f'R{{"scaled"}}max=? [C{bound}{discount}]'), {"scaled": mdp.rewards / mdp.discount}
        return Question(f'R{{"reward"}}max=? [C{bound}{discount}]'), {}
    if not mdp.rewards.any():  # then endless runs count too
        return Question('R{"reward"}max=? [C]'), {}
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


def _draws_start(mdp: Mdp) -> bool:
    return bool(np.count_nonzero(mdp.start) > 1)


def write_drn(path: PathLike, mdp: Mdp, labels: Mapping[str, Bools], is_average: bool = False) -> Question | None:
    """Storm's explicit format.

    Every state needs a choice there, so a terminal state loops for no reward and has the label `terminal`. The format
    has no criterion, so the property gives it. States keep their numbers, and any added ones come last.
    A label or an account whose name Storm or this file already uses gains an underscore.
    """
    question, needed = _question(mdp, is_average)
    accounts = dict(zip(_words(mdp.costs, ["reward", "loss", "scaled"]), mdp.costs.values(), strict=True)) | needed
    mdp = replace(mdp, costs=accounts)
    masks = {"init": (mdp.start > 0) & (not _draws_start(mdp)), "terminal": mdp.terminal}
    masks.update(zip(_words(labels, [*masks, "deadlock"]), labels.values(), strict=True))
    added = _added_states(mdp, masks)
    # A terminal state's reward of 0 also falls short of the largest.
    resting = [question.offset if question and is_average and name in needed else 0 for name in mdp.accounts]
    header = [
        *([f"// The value is {question}"] if question else []),
        *(f"// State {state} starts with probability {mdp.start[state]}" for state in np.flatnonzero(mdp.start)),
        *(f"// State {state} {purpose}" for state, (purpose, _) in enumerate(added, mdp.state_count)),
        "@type: MDP",
        "@parameters\n",
        "@reward_models",
        " ".join(["reward", *accounts]),
        f"@nr_states\n{mdp.state_count + len(added)}",
        f"@nr_choices\n{mdp.choice_count + mdp.terminal.sum() + len(added)}",
        "@model\n",
    ]
    with replacing(path) as file, progress.task("Writing DRN", mdp.state_count) as update:
        file.write("\n".join(header).encode())
        for states in _batches(mdp):
            file.write("".join(_lines(mdp, masks, resting, states).tolist()).encode())
            update(states.stop)
        for state, (_, text) in enumerate(added, mdp.state_count):
            file.write(f"state {state}{text}".encode())
    return question


def _added_states(mdp: Mdp, masks: Mapping[str, Bools]) -> list[tuple[str, str]]:
    """The purpose of each, and its text after its number.

    The format has no start distribution. And Storm knows only the labels that some state has, and refuses a reward
    model that is 0 everywhere.
    """

    def text(names: Iterable[str], paid: Iterable[int], outcomes: Iterable[tuple[int, float]]) -> str:
        heads = f"{''.join(f' {name}' for name in names)}\n\taction __NOLABEL__ [{', '.join(map(str, paid))}]\n"
        return heads + "".join(f"\t\t{successor} : {probability}\n" for successor, probability in outcomes)

    added, starts = [], np.flatnonzero(mdp.start)
    if _draws_start(mdp):
        outcomes = zip(starts.tolist(), mdp.start[starts].tolist(), strict=True)
        added.append(("draws the start, which takes one step", text(["init"], [0] * len(mdp.accounts), outcomes)))
    unused = [name for name, mask in masks.items() if name != "init" and not mask.any()]
    unpaid = [int(not amounts.any()) for amounts in mdp.accounts.values()]
    if unused or any(unpaid):
        purpose = "is never reached: it declares the labels and reward models that no other state uses"
        added.append((purpose, text(unused, unpaid, [(starts[0], 1)])))
    return added


def _words(names: Iterable[str], taken: list[str]) -> Iterator[str]:
    used = set(taken)
    for name in names:
        word = re.sub(r'[\s"]', "_", name.replace("[", "(").replace("]", ")")) or "_"
        while word in used:
            word += "_"
        used.add(word)
        yield word


def _batches(mdp: Mdp) -> Iterator[slice]:
    before = mdp.first_outcome[mdp.first_choice[:-1]] + np.arange(mdp.state_count)
    firsts = np.unique(before // _OUTCOMES_AT_ONCE, return_index=True)[1].tolist()
    return map(slice, firsts, [*firsts[1:], mdp.state_count])


def _lines(mdp: Mdp, masks: Mapping[str, Bools], resting: Sequence[float], states: slice) -> Texts:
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
    paid = ", ".join(map(str, resting))
    heads[ends] += _texts(ends + states.start, f"\taction __NOLABEL__ [{paid}]\n\t\t{{}} : 1\n")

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


def write_dot(path: PathLike, mdp: Mdp, states: StateTable, labels: Mapping[str, Bools]) -> None:
    """A start is bold and a terminal state has a double border."""
    DOT_EDGES.verify(len(mdp.successors), "the drawing", advice="export a smaller model, or use `--to drn`")
    lines = (line for state in range(mdp.state_count) for line in _state(mdp, states, labels, state))
    write_text(path, "\n  ".join(["digraph mdp {", "rankdir=LR", "node [shape=box]", *lines]) + "\n}\n")


def _state(mdp: Mdp, states: StateTable, labels: Mapping[str, Bools], state: int) -> Iterator[str]:
    text = _quoted(states.show(state), ", ".join(name for name, mask in labels.items() if mask[state]))
    marks = ", style=bold" * bool(mdp.start[state]) + ", peripheries=2" * bool(mdp.terminal[state])
    yield f"s{state} [label={text}{marks}]"
    for choice in mdp.choices_of(state):
        accounts = [("reward", mdp.rewards), *mdp.costs.items()]
        paid = (f"{name} {amounts[choice]:.6g}" for name, amounts in accounts if amounts[choice])
        text, outcomes = _quoted(mdp.action_names[mdp.actions[choice]], *paid), mdp.outcomes_of(choice)
        successors = mdp.successors[outcomes].tolist()
        if len(successors) == 1:
            yield f"s{state} -> s{successors[0]} [label={text}]"
            continue
        yield f"c{choice} [shape=point]"
        yield f"s{state} -> c{choice} [label={text}, arrowhead=none]"
        for successor, probability in zip(successors, mdp.probabilities[outcomes].tolist(), strict=True):
            yield f'c{choice} -> s{successor} [label="{probability:.6g}", style=dashed]'


def _quoted(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " "})
    return '"' + "\\n".join(line.translate(escapes) for line in lines if line) + '"'


def to_networkx(mdp: Mdp, states: StateTable) -> MultiDiGraph:
    """A node for each state's number, and an edge for each outcome, keyed by its action.

    Nodes hold their variables, `start_probability` and `is_terminal`. Edges hold `action`, `probability` and the
    action's expected `reward`.
    """
    from networkx import MultiDiGraph

    GRAPH_EDGES.verify(len(mdp.successors), "the graph", advice="work with the sparse matrices in `model.P`")
    graph = MultiDiGraph(discount=mdp.discount)
    graph.add_nodes_from(
        (state, {"start_probability": start, "is_terminal": terminal, **states[state]})
        for state, (start, terminal) in enumerate(zip(mdp.start.tolist(), mdp.terminal.tolist(), strict=True))
    )
    choices = np.repeat(np.arange(mdp.choice_count), np.diff(mdp.first_outcome))
    outcomes = (mdp.owners[choices], mdp.successors, mdp.actions[choices], mdp.probabilities, mdp.rewards[choices])
    for state, successor, action, probability, reward in zip(*(column.tolist() for column in outcomes), strict=True):
        name = mdp.action_names[action]
        graph.add_edge(state, successor, name, action=name, probability=probability, reward=reward)
    return graph
