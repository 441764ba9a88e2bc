"""The whole of planning: abstract, solve, explain."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from time import perf_counter

from mdplang.answer import Abstracted, Answer, Score, StateValues, Status
from mdplang.diagnostics import LimitError
from mdplang.mdp import Floats
from mdplang.planning.explain.conflict import nearest_thresholds
from mdplang.planning.explain.explainer import Explainer
from mdplang.planning.free import Free, solve_free, verify_can_end
from mdplang.planning.lifting import Reduction, reduce
from mdplang.planning.score.figures import Interval
from mdplang.planning.score.following import follow
from mdplang.planning.score.gains import as_asked
from mdplang.planning.score.strategy import score
from mdplang.planning.search.contest import Contest
from mdplang.planning.solving import Solved, as_asked_for, solve
from mdplang.policy.table import TablePolicy
from mdplang.problem.definition import Problem, Question

LARGEST_EXPLAINED = 20_000  # states
_ROUGH_TOLERANCE = 1e-4  # for a small model that is itself only a guess


def solve_problem(
    problem: Problem, tolerance: float, explain: bool | None, refine: bool, deterministic: bool
) -> tuple[Answer, Callable[[], StateValues]]:
    planner = Planner(problem, tolerance)
    answer = planner.answer(explain, refine, deterministic)
    return answer, lambda: StateValues(planner.free().values, planner.free().next_values)


def evaluate_policy(problem: Problem, policy: object, tolerance: float) -> Score:
    return score(problem, follow(problem, policy), tolerance)


def best_figure(problem: Problem, question: Question, tolerance: float) -> Interval:
    verify_can_end(problem)
    return as_asked(question, Contest(problem, [question]).best(question.name, tolerance).gain)


class Planner:
    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.problem, self.tolerance = problem, tolerance
        self.known_free: Free | None = None
        self._guess: Floats | None = None
        self._seconds = {"abstract": 0.0, "solve": 0.0, "explain": 0.0}

    def free(self) -> Free:
        """The optimum with the requirements set aside, solved when first needed."""
        self.known_free = self.known_free or solve_free(self.problem, self.tolerance, self._guess)
        return self.known_free

    def answer(self, explain: bool | None = None, refine: bool = True, deterministic: bool = False) -> Answer:
        problem, lifting = self.problem, None
        small_enough = problem.mdp.state_count <= LARGEST_EXPLAINED
        if problem.program.abstractions:
            with self._timing("abstract"):
                verify_can_end(problem)
                lifting = _Lifting(reduce(problem), self.tolerance, deterministic)
                abstracted = lifting.describe(with_unconstrained=small_enough if explain is None else explain)
                self._guess = lifting.guess()
        with self._timing("solve"):
            if lifting and not refine:
                solved = Solved(self._unrefined(lifting))
            else:
                solved = solve(problem, self.tolerance, self.free, deterministic)
        with self._timing("explain"):
            in_full = small_enough or solved.answer.status == Status.INFEASIBLE if explain is None else explain
            answer = Explainer(problem, solved, self.free).explain(in_full)
        warnings = (*problem.program.warnings, *(lifting.reduction.warnings if lifting else ()), *answer.warnings)
        return replace(
            answer,
            product_states=len(solved.contest.watched.product.ends) if solved.watch and solved.contest else None,
            abstraction=_with_loss(abstracted, answer) if lifting else None,
            warnings=warnings,
            seconds=dict(self._seconds),
        )

    def _unrefined(self, lifting: "_Lifting") -> Answer:
        """Nothing bounds the optimum more closely than its value without the requirements."""
        policy, card = lifting.constrained or lifting.unconstrained() or (None, None)
        if policy is None or card is None:
            return solve(self.problem, self.tolerance, self.free).answer
        bounds = card.bounds and (card.bounds[0], max(card.bounds[1], self.free().value.upper))
        answer = Answer(
            Status.APPROXIMATE, card.value, bounds, policy, card.requirements, card.measures, self.tolerance
        )
        problem = "may never end" if card.value is None else "breaks a requirement"
        return as_asked_for(answer, card, f"the lifted policy {problem}; without --no-refine it is put right")

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        began = perf_counter()
        yield
        self._seconds[stage] += perf_counter() - began


class _Lifting:
    """The small model's policies, each with its true score on the full model."""

    def __init__(self, reduction: Reduction, tolerance: float, deterministic: bool) -> None:
        self.reduction, self._tolerance, self._deterministic = reduction, tolerance, deterministic
        self._small_tolerance = tolerance if reduction.quotient.exact else max(tolerance, _ROUGH_TOLERANCE)
        self._free = cache(partial(solve_free, reduction.small, self._small_tolerance))
        self.constrained = self._lift(reduction.small)

    def unconstrained(self) -> tuple[TablePolicy, Score] | None:
        small = self.reduction.small
        return self._lift(replace(small, program=replace(small.program, requirements=())))

    def guess(self) -> Floats | None:
        """Exact values make the full solve a proof. Rough ones are a worse start than none."""
        quotient, small = self.reduction.quotient, self.reduction.small
        return quotient.lift_values(self._free().values) if quotient.exact and not small.requirements else None

    def describe(self, with_unconstrained: bool) -> Abstracted:
        full, small, quotient = self.reduction.full, self.reduction.small, self.reduction.quotient
        plain = self.unconstrained() if with_unconstrained and full.requirements else None
        as_bounded = small.mdp.discount == full.mdp.discount and (quotient.exact or not full.requirements)
        return Abstracted(
            method=self.reduction.method,
            mdp=small.mdp,
            block_of_state=quotient.block_of_state,
            exact=quotient.exact,
            lifted=self.constrained[1] if self.constrained else None,
            lifted_unconstrained=plain[1] if plain else None,
            loss=None,
            loss_bound=quotient.loss_bound if as_bounded and (quotient.exact or full.mdp.horizon is None) else None,
        )

    def _lift(self, small: Problem) -> tuple[TablePolicy, Score] | None:
        began, full = perf_counter(), self.reduction.full
        with suppress(LimitError):  # the small model never decides the status
            solved = solve(small, self._small_tolerance, self._free, self._deterministic)
            if solved.answer.status == Status.INFEASIBLE and not self.reduction.quotient.exact:
                solved = solve(_within_reach(small), self._small_tolerance, self._free, self._deterministic)
            if solved.answer.policy:
                policy, seconds = self.reduction.lift(solved.answer.policy, solved.watch), perf_counter() - began
                return policy, replace(score(full, follow(full, policy), self._tolerance), seconds=seconds)
        return None


def _within_reach(small: Problem) -> Problem:
    """Averaging blurs a model, which may then miss a threshold that the full one meets. It is asked to come close."""
    nearest = nearest_thresholds(Contest(small, small.requirements), small.requirements, _ROUGH_TOLERANCE)
    eased = (
        replace(each, threshold=Fraction(str(nearest[each.name]))) if each.name in nearest else each
        for each in small.requirements
    )
    return replace(small, program=replace(small.program, requirements=tuple(eased)))


def _with_loss(abstracted: Abstracted, answer: Answer) -> Abstracted:
    lifted = abstracted.lifted_value
    if answer.status != Status.OPTIMAL or answer.value is None or lifted is None or not math.isfinite(lifted):
        return abstracted
    return replace(abstracted, loss=answer.value - lifted)
