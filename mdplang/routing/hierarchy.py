"""A hierarchy of options: preparing it for a model, answering queries with it, and keeping it in a file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdplang import progress
from mdplang.actions import Action, Signatures, signatures_from_json, signatures_to_json
from mdplang.diagnostics import Diagnostic, fault
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.mdp.states import StateTable
from mdplang.routing.levels import HierarchicalPlan, Level, OptionTable, Scale, Sizes, Stack
from mdplang.routing.model import Forbidden
from mdplang.routing.route import FlatPlan, Route, StateFinder, StateLike, Unreachable, ending_at, marked
from mdplang.solve import evaluate, optimise
from mdplang.storage import PathLike, reading_archive, write_archive
from mdplang.variables import show_value

SCALES = (Scale(), Scale(ground=Sizes(200, 2400, 2000)))  # the second is for when the first does badly
SMALLEST_COMPONENT = 16  # states
COMPONENTS_WITH_BASINS = 3  # each may take as much memory as the whole model, so only the largest do

TRIAL_GOALS = 2
TRIAL_TOLERANCE = 2e-3
GOOD_LOSS = 0.03  # on average
GOOD_TAIL = 0.15  # for 99 starts in 100
MOST_LOSS = 0.05

FORMAT_VERSION = 2  # the newest; a file is marked with the least that can hold it
MODEL_ARRAYS = ("first_choice", "first_outcome", "successors", "probabilities", "rewards", "actions")


class Hierarchy:
    """Each stack of levels serves the goals in some of the model's maximal end components."""

    def __init__(
        self,
        mdp: Mdp,
        states: StateTable,
        component_of: Indices,
        stacks: Sequence[Stack],
        forbidden: Forbidden,
        signatures: Signatures,
    ) -> None:
        self.mdp, self.states, self.component_of, self.stacks = mdp, states, component_of, tuple(stacks)
        self.forbidden, self.signatures = forbidden, signatures
        self._actions = [Action.of(name, signatures) for name in mdp.action_names]
        self._finder = StateFinder(states)
        # Kernels and indexes are loaded on first use: that belongs to preparing, not to the first query.
        self._finder.state(states[0])
        for stack in stacks:
            if plan := stack.plan(np.array([stack.core.argmax()], np.int32)):
                plan.action(0)

    def __repr__(self) -> str:
        return f"Hierarchy({' -> '.join(f'{size:,}' for size in self.sizes)} states)"

    @property
    def sizes(self) -> list[int]:
        """The number of states, and of clusters at each level for the largest end component."""
        return [len(self.states), *(len(level.centres) for stack in self.stacks[:1] for level in stack.levels)]

    def clusterings(self) -> Iterator[tuple[Indices, Indices]]:
        """For each of those levels: the cluster of every state or -1, and the state at the centre of each cluster."""
        cluster_of: Indices = np.arange(len(self.states))
        centres = cluster_of
        for level in (level for stack in self.stacks[:1] for level in stack.levels):
            cluster_of, centres = np.append(level.cluster_of, -1)[cluster_of], centres[level.centres]
            yield cluster_of, centres

    def serves(self, mdp: Mdp, states: StateTable, forbidden: Forbidden) -> bool:
        """Whether it was prepared for this very model."""
        same_arrays = (np.array_equal(getattr(mdp, name), getattr(self.mdp, name)) for name in MODEL_ARRAYS)
        same_names = (mdp.action_names, states.variables) == (self.mdp.action_names, self.states.variables)
        if not (same_names and np.array_equal(states.rows, self.states.rows) and all(same_arrays)):
            return False
        return np.array_equal(*(np.any(list(each.values()), axis=0) for each in (self.forbidden, forbidden)))

    def route(self, start: StateLike, goal: StateLike | list[StateLike]) -> Route:
        """A cheap policy that arrives with probability 1. Raises `Unreachable` if no policy does.

        Variables that `start` leaves out keep their initial values; those that `goal` leaves out may have any. A list
        of goals asks for any one of them.
        """
        origin, goals = self._finder.state(start), self._finder.matching(goal)
        if not len(goals):
            shown = (
                ", ".join(f"{name} = {show_value(value)}" for name, value in goal.items())
                if isinstance(goal, Mapping)
                else goal
            )
            hint = "a model has only the states that can be reached from its `start`"
            raise Unreachable(Diagnostic(f"the goal is unreachable: the model has no state with {shown}", hint=hint))
        for name, barred in self.forbidden.items():
            if barred[goals].all():
                raise Unreachable(Diagnostic(f"the goal is unreachable: `{name}` forbids {self.states.show(goals[0])}"))
            goals = goals[~barred[goals]]
        plan = self._plan(goals)
        if plan is not None and (plan.action(origin) >= 0 or origin in goals):
            return Route(self.mdp, self._finder, origin, goals, plan, self._actions)
        return Route(self.mdp, self._finder, origin, goals, self._solve_flat(origin, goals), self._actions)

    def save(self, path: PathLike) -> None:
        """One `.npz` that holds the model too, so that it answers queries without its spec."""
        _write(path, self)

    def _plan(self, goals: Indices) -> HierarchicalPlan | None:
        if (self.component_of[goals] != self.component_of[goals[0]]).any():
            return None
        return next((stack.plan(goals) for stack in self.stacks if stack.core[goals[0]]), None)

    def _solve_flat(self, start: int, goals: Indices) -> FlatPlan:
        met = graph.reachable(self.mdp, marked(self.mdp, start))
        subject = f"{self.states.show(goals[0])} is unreachable from {self.states.show(start)}"
        if self.forbidden:
            subject += f" without breaking {' or '.join(f'`{name}`' for name in self.forbidden)}"
        if not met[goals].any():
            raise Unreachable(Diagnostic(f"{subject}: no sequence of steps leads there"))
        problem = ending_at(self.mdp, goals, start)
        if problem.terminal[start] and start not in goals:
            raise Unreachable(self._risk(subject, np.flatnonzero(met & self.mdp.terminal & ~marked(self.mdp, goals))))
        return FlatPlan(np.append(problem.actions, np.int32(-1))[optimise(problem).policy])

    def _risk(self, subject: str, endings: np.ndarray) -> Diagnostic:
        message = f"{subject}: no policy arrives with probability 1, as every way risks a step that cannot be undone"
        if not len(endings):
            return Diagnostic(message, hint="to weigh that risk, make it the spec's `goal` and use `mdplang compile`")
        hint = "to accept that risk, make the hazard costly, and neither terminal nor forbidden"
        return Diagnostic(f"{message}, such as ending at {self.states.show(endings[0])}", hint=hint)


def prepare(
    mdp: Mdp,
    states: StateTable,
    scales: tuple[Scale, ...] = SCALES,
    forbidden: Forbidden | None = None,
    signatures: Signatures | None = None,
) -> Hierarchy:
    """A hierarchy of options for a model whose steps all cost something."""
    _verify_routable(mdp, states)
    mdp = replace(mdp, costs={})
    component_of, inside = graph.end_components(mdp)
    stacks = [_best_stack(part, core, scales) for part, core in _parts(mdp, component_of, inside)]
    return Hierarchy(mdp, states, component_of, [stack for stack in stacks if stack], forbidden or {}, signatures or {})


def _verify_routable(mdp: Mdp, states: StateTable) -> None:
    if mdp.horizon is not None:
        message = f"a route takes as many steps as it needs, but this model ends at its horizon of {mdp.horizon}"
        raise fault(message, hint="remove the `horizon`")
    if len(free := np.flatnonzero(mdp.rewards >= 0)):
        reward, action = mdp.rewards[free[0]], mdp.action_names[mdp.actions[free[0]]]
        found = f"`{action}` {f'earns {reward:g}' if reward else 'is free'} when {states.show(mdp.owners[free[0]])}"
        hint = "give every step a negative reward, as with `reward -1`, that nothing but a `goal` line outweighs"
        raise fault(f"routes need every step to cost something, but {found}", hint=hint)


def _parts(mdp: Mdp, component_of: Indices, inside: Bools) -> Iterator[tuple[Mdp, Bools]]:
    """For each stack, the choices that are safe on the way to its goals, and those goals. The largest comes first.

    A route within an end component never leaves it, so components share a stack unless routes lead in from outside.
    """
    sizes = np.bincount(component_of[component_of >= 0])
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= SMALLEST_COMPONENT)]
    shared = np.isin(component_of, ranked)
    parts = []
    for component in ranked[:COMPONENTS_WITH_BASINS]:
        core = component_of == component
        basin, safe = graph.almost_surely_reach(mdp, core)
        if (basin != core).any():
            parts.append((safe, core))
            shared &= ~core
    if shared.any():
        parts.append((inside & shared[mdp.owners], shared))
    for choices, core in sorted(parts, key=lambda part: -np.count_nonzero(part[1])):
        yield mdp.restrict(choices), core


def _best_stack(mdp: Mdp, core: Bools, scales: tuple[Scale, ...]) -> Stack | None:
    """None for a model with no sense of nearness, such as a random graph, where only a flat solve finds good routes."""
    goals = np.random.default_rng(0).choice(np.flatnonzero(core), (TRIAL_GOALS, 1)).astype(np.int32)
    best, least_loss = None, MOST_LOSS
    for scale in scales:
        stack = Stack(mdp, core, scale)
        stack.build()
        with progress.task("Trying routes"):
            losses = np.concatenate([_losses(stack, goal) for goal in goals])
        if losses.mean() <= GOOD_LOSS and np.mean(losses > GOOD_TAIL) <= 0.01:
            return stack
        if losses.mean() <= least_loss:
            best, least_loss = stack, losses.mean()
    return best


def _losses(stack: Stack, goal: Indices) -> Floats:
    """How much more than the optimum the route to this goal costs, from each state."""
    plan = stack.plan(goal)
    if plan is None:
        return np.array([np.inf])
    problem = ending_at(stack.mdp, goal, int(goal[0]))
    optimal = optimise(problem, TRIAL_TOLERANCE, soonest=False).values
    chain = problem.follow(problem.find_choices(np.arange(problem.state_count), plan.actions()))
    return evaluate(chain, TRIAL_TOLERANCE).values[~problem.terminal] / optimal[~problem.terminal] - 1


def _write(path: PathLike, hierarchy: Hierarchy) -> None:
    mdp, states, component_of, stacks = hierarchy.mdp, hierarchy.states, hierarchy.component_of, hierarchy.stacks
    facts, arrays = states.to_archive()
    arrays |= {name: getattr(mdp, name) for name in (*MODEL_ARRAYS, "start")} | {"zone_of": component_of}
    for number, stack in enumerate(stacks):
        arrays[f"core_{number}"] = stack.core
        arrays[f"choices_{number}"] = mdp.find_choices(stack.mdp.owners, stack.mdp.actions)
        for height, level in enumerate(stack.levels):
            parts = {"centres": level.centres, "cluster_of": level.cluster_of, **level.table._asdict()}
            arrays |= {f"{name}_{number}_{height}": part for name, part in parts.items()}
    shapes = [{"scale": stack.scale, "levels": len(stack.levels)} for stack in stacks]
    facts |= {"actions": mdp.action_names, "discount": mdp.discount, "ladders": shapes}
    facts["signatures"] = signatures_to_json(hierarchy.signatures)
    facts["requirements"] = list(hierarchy.forbidden)
    arrays |= {f"forbidden_{number}": barred for number, barred in enumerate(hierarchy.forbidden.values())}
    write_archive(path, "hierarchy", states.format_version, facts, arrays)


def load_hierarchy(path: PathLike) -> Hierarchy:
    """Read a file written by `Hierarchy.save`."""
    with reading_archive(path, "hierarchy", FORMAT_VERSION) as (facts, arrays):
        states = StateTable.from_archive(facts, arrays)
        layout = {name: arrays[name] for name in (*MODEL_ARRAYS, "start")}
        mdp = Mdp(**layout, action_names=tuple(facts["actions"]), discount=facts["discount"])
        _verify_rows(mdp.first_choice, len(states), mdp.actions, len(mdp.action_names), mdp.rewards)
        _verify_rows(mdp.first_outcome, len(mdp.actions), mdp.successors, len(states), mdp.probabilities)
        _verify((mdp.rewards < 0).all() and (mdp.probabilities > 0).all() and len(arrays["zone_of"]) == len(states))
        stacks = [_read_stack(mdp, arrays, number, shape) for number, shape in enumerate(facts["ladders"])]
        component_of = arrays["zone_of"]
        forbidden = {name: arrays[f"forbidden_{n}"] for n, name in enumerate(facts.get("requirements", ()))}
        _verify(all(each.shape == (len(states),) and each.dtype == np.bool_ for each in forbidden.values()))
        signatures = signatures_from_json(facts)
    return Hierarchy(mdp, states, component_of, stacks, forbidden, signatures)


def _read_stack(mdp: Mdp, arrays: Mapping[str, Any], number: int, shape: Mapping[str, Any]) -> Stack:
    kept = np.zeros(mdp.choice_count, np.bool_)
    kept[arrays[f"choices_{number}"]] = True
    ground, above, top = shape["scale"]
    stack, below = (
        Stack(mdp.restrict(kept), arrays[f"core_{number}"], Scale(Sizes(*ground), Sizes(*above), top)),
        mdp.state_count,
    )
    _verify(len(stack.core) == below and shape["levels"] > 0)
    for height in range(shape["levels"]):
        names = ("centres", "cluster_of", *OptionTable._fields)
        centres, cluster_of, *columns = (arrays[f"{name}_{number}_{height}"] for name in names)
        table = OptionTable(*columns)
        _verify_rows(table.first, below, table.clusters, len(centres), table.costs, table.actions)
        _verify(len(cluster_of) == below and centres.min() >= 0 and (table.costs > 0).all())
        _verify((cluster_of[centres] == np.arange(len(centres))).all())
        stack.add(Level(centres, cluster_of, table))
        below = len(centres)
    return stack


def _verify_rows(first: Indices, count: int, indices: Indices, limit: int, *columns: np.ndarray) -> None:
    """Kernels do not check their indices, so a file must."""
    _verify(first.shape == (count + 1,) and first[0] == 0 and (first[1:] >= first[:-1]).all())
    _verify(all(column.shape == (first[-1],) for column in (indices, *columns)))
    _verify(first.dtype == indices.dtype == np.int32 and ((indices >= 0) & (indices < limit)).all())


def _verify(sound: bool | np.bool_) -> None:
    if not sound:
        raise ValueError("the arrays do not fit together")
