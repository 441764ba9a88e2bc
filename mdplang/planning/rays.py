"""Column generation where loops may pay. Each is ruled out, joins the master as a ray, or leaves no optimum."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mdplang.checker.admissible import Admissible
from mdplang.checker.duality import Exclusion, Face
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Infeasible, Unbounded, Undecided
from mdplang.checker.verdict import EXTREME_TIE, TIE, free_component, least_per_cycle
from mdplang.interval import Accuracy
from mdplang.logic import Product
from mdplang.mdp import Bools, Floats, Mdp, graph
from mdplang.planning.column_generation import ColumnGeneration, Solved
from mdplang.planning.master import Column, solve_master
from mdplang.planning.pricing import PayingLoop, Pricing
from mdplang.problem.objectives import Objective, Total
from mdplang.solve import ChainSolver

Outcome = Solved | Infeasible | Unbounded | Undecided

_MOST_LOOPS = 200


def search_with_rays(search: ColumnGeneration) -> Outcome:
    loops: dict[Column, Bools] = {}
    for _ in range(_MOST_LOOPS):
        outcome = search.search()
        if not isinstance(outcome, PayingLoop):
            return outcome
        if conclusion := _consider(search, outcome, loops):
            return conclusion
    return Undecided("too many loops pay to tell which of them the requirements allow")


def _consider(search: ColumnGeneration, loop: PayingLoop, loops: dict[Column, Bools]) -> Outcome | None:
    """`loops` gathers the choices of each ray."""
    policies = search.pricing.policies
    tail = policies.product.tail
    candidates = (loop.sources, graph.steps_to(tail, graph.owning(tail, loop.choices), policies.choices) >= 0)
    if _exclude(search, candidates, None):
        return None
    chain = tail.restrict(loop.choices)
    worth, *figures = (_per_cycle(chain, each) for each in (search.objective, *(row.objective for row in search.rows)))
    ray, room = Column(worth, tuple(figures), is_ray=True), None
    if search.objective:
        feasibility = search.feasibility()
        if not isinstance(feasible := search_with_rays(feasibility), Solved):
            return feasible
        search.plans, search.feasible = feasibility.plans, True
        unlimited = worth > 0 and min(figures, default=0) >= 0
        component = free_component(policies.problem, loop.choices)
        if unlimited and (not search.rows or (feasible.policy.plans[0].reached & component).any()):
            return Unbounded(loop.choices, feasible.policy)
        room = find_room(search)
        if isinstance(room, Face) and _exclude(search, candidates, room):
            return None
        if unlimited:
            return Unbounded(
                loop.choices, room if isinstance(room, Mixture) else _entering(search, component) or feasible.policy
            )
    if ray in search.rays:
        return Undecided("a loop pays almost exactly what it costs, too closely to prove the optimum")
    search.rays.append(ray)
    loops[ray] = loop.choices
    if search.objective and (cycles := _paying_together(search, loops)):
        if not isinstance(room, Mixture):
            return Undecided(
                "loops pay without limit together, but it could not be told whether the requirements allow it"
            )
        (first, main), *others = cycles
        return Unbounded(main, room, refunds=tuple((amount / first, choices) for amount, choices in others))
    if not search.plans:
        lagrangian = search.lagrangian([1 / row.size for row in search.rows])
        search.plans.append(search.pricing.solve_within(lagrangian, Accuracy(1e-3, 1e-3), 0))
    return None


def _paying_together(search: ColumnGeneration, loops: dict[Column, Bools]) -> list[tuple[float, Bools]]:
    """So many cycles of each of some loops pay, and lose on no row. The one that pays most comes first."""
    rays = [each for each in search.rays if each in loops]
    columns = [Column(0.0, (0.0,) * len(search.rows)), *(replace(each.raised(-1e-9), is_ray=False) for each in rays)]
    master = solve_master(columns, [Fraction(0)] * len(search.rows), [1e60] * len(search.rows))
    if master is None or master.worth <= 0 or any(master.shortfalls):
        return []
    used = sorted(zip(master.amounts[1:], rays, strict=True), key=lambda pair: -pair[0] * pair[1].worth)
    return [(amount, loops[ray]) for amount, ray in used if amount]


def _exclude(search: ColumnGeneration, candidates: tuple[Bools, Bools], face: Face | None) -> bool:
    """Whether the search could be restricted to fewer choices."""
    policies = face.dual.policies if face else search.pricing.policies
    for states in candidates:
        exclusion = Exclusion(policies, states, face)
        if not exclusion.is_reachable:
            break
    if not (search.pricing.policies.choices & ~exclusion.usable).any():
        return False
    search.pricing, search.rays = Pricing(Admissible(policies.problem, policies.forbidden, exclusion)), []
    return True


def find_room(search: ColumnGeneration) -> Mixture | Face | None:
    """A policy with room to spare on every row, or the weights under which there is none."""
    rooms = (row.size * (EXTREME_TIE if row.tolerance else TIE) / 2 for row in search.rows)
    tighter = [
        replace(row, level=row.level + Fraction(room), tolerance=0.0)
        for row, room in zip(search.rows, rooms, strict=True)
    ]
    probe = ColumnGeneration(search.pricing.policies, tighter, None, float("inf"), search.plans, strict=True)
    outcome = search_with_rays(probe)
    if isinstance(outcome, Infeasible):
        return next((Face(each.dual, each.lower) for each in probe.bounds if each.dual is outcome.dual), None)
    return outcome.policy if isinstance(outcome, Solved) else None


def _entering(search: ColumnGeneration, component: Bools) -> Mixture | None:
    policies = search.pricing.policies
    objective = Objective(1, _Departures(product=policies.product, component=component))
    outcome = ColumnGeneration(policies, search.rows, objective, 1e-2, search.plans).search()
    return outcome.policy if isinstance(outcome, Solved) else None


@dataclass(frozen=True, eq=False, kw_only=True)
class _Departures(Total):
    """How often a run leaves an end component once the clock no longer matters: 0 just if it never gets there."""

    product: Product
    component: Bools

    __eq__, __hash__ = object.__eq__, object.__hash__

    def amounts(self, mdp: Mdp) -> Floats:
        if any(mdp is stage.mdp for stage in self.product.stages[:-1]):
            return np.zeros(mdp.choice_count)
        inside = np.pad(self.component, (0, mdp.state_count - len(self.component)))
        return inside[mdp.owners] * (mdp.transitions @ (1.0 * ~inside))


def _per_cycle(chain: Mdp, objective: Objective | None) -> float:
    if objective is None or not isinstance(objective.quantity, Total):
        return 0.0
    return max(least_per_cycle(chain, objective, ChainSolver()), -1e300)
