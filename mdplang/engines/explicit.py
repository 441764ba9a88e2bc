"""The engine for models whose states can be listed: abstract, plan, check, explain."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from time import perf_counter

import numpy as np

from mdplang import work
from mdplang.answer import Abstracted, Answer, Score, StateValues, Status
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Optimal
from mdplang.checker.scoring import answer_of, as_chosen, score
from mdplang.diagnostics import LimitError
from mdplang.engines.following import follow
from mdplang.engines.infinite import infinite_answer, infinite_extreme
from mdplang.engines.lifting import Reduction, reduce
from mdplang.explain.best import best_of
from mdplang.explain.conflict import nearest_thresholds
from mdplang.explain.explainer import Explainer
from mdplang.explain.visits import alternation
from mdplang.interval import Interval
from mdplang.logic import Memory
from mdplang.mdp import Floats
from mdplang.planning import Checked, Unconstrained, plan_and_check, solve_unconstrained
from mdplang.planning.deterministic import best_single_plan
from mdplang.planning.lexicographic import prices
from mdplang.planning.randomising import check_instead, randomised
from mdplang.policy import Policy
from mdplang.policy.belief import Successors
from mdplang.policy.forms import Option
from mdplang.policy.named import NamedPolicy
from mdplang.policy.nearest import guard_slots
from mdplang.policy.plan import NO_ACTION
from mdplang.policy.table import TablePolicy
from mdplang.problem import Problem, Question
from mdplang.problem.constrained import ConstrainedMdp

# By default, explaining may take this share of the work of solving, or as much as it takes to start a command.
EXPLAINING_SHARE = 0.4
LEAST_EXPLAINING = 600_000_000
_ROUGH_TOLERANCE = 1e-4  # for a small model that is itself only a guess


def solve_problem(
    problem: Problem, tolerance: float, explain: bool | None, refine: bool, deterministic: bool
) -> tuple[Answer, Callable[[], StateValues]]:
    """With the unconstrained optimum of every state, which is solved when first needed."""
    seconds, lifting, checked = {"abstract": 0.0, "solve": 0.0, "explain": 0.0}, None, None
    with _timing(seconds, "solve"):
        infinite = infinite_answer(problem, tolerance)
    if infinite:
        unknown = StateValues(*np.full((2, problem.mdp.state_count), np.nan))
        return replace(infinite, warnings=problem.program.warnings, seconds=seconds), lambda: unknown
    with work.metered(work.Meter()) as meter:
        if problem.program.abstractions:
            with _timing(seconds, "abstract"):
                problem.verify_can_end()
                lifting = _Lifting(reduce(problem), tolerance, deterministic)
        unconstrained = cache(partial(solve_unconstrained, problem, tolerance, lifting.guess() if lifting else None))
        with _timing(seconds, "solve"):
            if lifting and not refine and (lifted := lifting.constrained or lifting.unconstrained()):
                answer = _unrefined(*lifted, unconstrained(), tolerance)
                if len(lifted[0].plans) > 1:
                    answer = replace(
                        answer, plan_scores=_plan_scores(problem, follow(problem, lifted[0]), tolerance, None)
                    )
            else:
                answer, checked = _solve(problem, tolerance, unconstrained, deterministic)
    share = EXPLAINING_SHARE * (1 if answer.policy else 2)  # with no policy, the reasons are the answer
    budget = {None: max(share * meter.spent, LEAST_EXPLAINING), True: math.inf, False: 0}[explain]
    with _timing(seconds, "explain"):
        answer = Explainer(problem, answer, checked, unconstrained).explain(budget)
    with _timing(seconds, "abstract"):
        abstraction = lifting.describe(answer) if lifting else None
    with _timing(seconds, "solve"):
        named = {
            line.name: evaluate_policy(problem, NamedPolicy(problem.program, line), tolerance)
            for line in problem.program.policies
        }
    answer = replace(
        answer,
        policy=answer.table and _standalone(problem, answer.table),
        policies=named,
        product_states=len(checked.problem.product.ends) if checked and checked.problem.automaton else None,
        abstraction=abstraction,
        warnings=(*problem.program.warnings, *(lifting.reduction.warnings if lifting else ()), *answer.warnings),
        seconds=seconds,
    )
    return answer, lambda: unconstrained().values


def evaluate_policy(problem: Problem, policy: Policy | Option, tolerance: float) -> Score:
    return score(problem, follow(problem, policy), tolerance)


def best_figure(problem: Problem, question: Question, tolerance: float) -> Interval:
    problem.verify_can_end()
    return best_of(ConstrainedMdp.following(problem, [question]), question, tolerance).figure


def _solve(
    problem: Problem, tolerance: float, unconstrained: Callable[[], Unconstrained], deterministic: bool
) -> tuple[Answer, Checked]:
    checked = plan_and_check(ConstrainedMdp.of(problem), tolerance) if problem.requirements else unconstrained()
    constrained, planned, verdict = checked.problem, checked.planned, checked.verdict
    if verdict.status == Status.INFEASIBLE:
        problem.verify_can_end()
    if infinite := infinite_extreme(problem, checked, tolerance):
        checked, verdict = replace(checked, verdict=infinite), infinite
    answer, policy, proposal = answer_of(problem, constrained, verdict, tolerance), verdict.policy, planned.proposal
    if policy is None:
        return answer, checked
    if not deterministic and (drawing := randomised(checked, tolerance)):
        checked, policy = replace(checked, verdict=drawing.verdict), drawing.verdict.policy or policy
        answer = answer_of(problem, constrained, drawing.verdict, tolerance)
        answer = replace(answer, alternation=alternation(policy, drawing.groups) or None)
    elif deterministic and (policy.parts[1:] or policy.plans[0].plan.is_random) and isinstance(proposal, Optimal):
        policy = Mixture.of(best_single_plan(planned, tolerance))
        single = check_instead(checked, policy, tolerance)
        checked, answer = (
            replace(checked, verdict=replace(verdict, policy=policy)),
            answer_of(problem, constrained, single, tolerance),
        )
        if answer.status != Status.OPTIMAL:
            card = score(problem, policy, tolerance, constrained)
            extremes = {name: each for name, each in answer.requirements.items() if each.threshold is None}
            card = replace(card, requirements={**card.requirements, **extremes})
            optimum = verdict.optima[-1][1].bounds
            answer = as_chosen(card, optimum, tolerance, "no single plan that meets the requirements was found")
    if constrained.constraints and verdict.status == Status.OPTIMAL:
        found = prices(constrained, planned, tolerance)
        answer = replace(
            answer,
            requirements={name: replace(each, price=found.get(name)) for name, each in answer.requirements.items()},
        )
    table = _extract(problem, constrained, policy, unconstrained)
    return replace(answer, policy=table, plan_scores=_plan_scores(problem, policy, tolerance, constrained)), checked


def _plan_scores(
    problem: Problem, policy: Mixture, tolerance: float, known: ConstrainedMdp | None
) -> tuple[Score, ...]:
    """One toss of the coin decides a whole run, so a plan's own figures are what that run can expect."""
    unmeasured = replace(problem, program=replace(problem.program, measures=()))
    return tuple(score(unmeasured, Mixture.of(plan), tolerance, known) for plan in policy.plans if policy.plans[1:])


def _extract(
    problem: Problem, constrained: ConstrainedMdp, policy: Mixture, unconstrained: Callable[[], Unconstrained]
) -> TablePolicy:
    """Off its plan, the policy acts as it does in the same state with another memory, or else ignores requirements."""
    mdp, product, automaton = problem.mdp, constrained.product, constrained.automaton
    plans = tuple(each.plan for each in policy.plans)
    if product.tail is mdp:
        fallback = plans[0].first.copy()
    else:
        fallback, covered = np.full(mdp.state_count, NO_ACTION, np.int32), np.flatnonzero(plans[0].first >= 0)[::-1]
        fallback[product.base_state[covered]] = plans[0].first[covered]  # the last, and so the earliest met, stands
    missing = (fallback < 0) & ~mdp.terminal
    if missing.any():
        matters = problem.program.has_rewards or mdp.terminal.any()
        actions = unconstrained().plan.first[missing] if matters else fallback[missing]
        fallback[missing] = np.where(actions >= 0, actions, mdp.actions[mdp.first_choice[:-1][missing]])
    return TablePolicy(
        states=problem.states,
        actions=mdp.action_names,
        horizon=mdp.horizon,
        weights=np.array([weight for weight, _ in policy.parts]),
        plans=plans,
        product_states=np.array([product.base_state, product.memory], np.int32),
        memory=automaton.freeze() if automaton else Memory.blank(mdp.state_count),
        progress=tuple(map(automaton.describe, range(len(automaton.progress)))) if automaton else ({},),
        fallback=fallback,
    )


def _standalone(problem: Problem, policy: TablePolicy) -> TablePolicy:
    """With what it needs to run without its spec."""
    program, mdp, successors = problem.program, problem.mdp, None
    if any(variable.role == "hidden" for variable in program.variables):
        taken = mdp.taken_by(mdp.find_choices(np.arange(mdp.state_count), policy.fallback))
        for product_states, actions in (plan.decisions() for plan in policy.plans):
            taken |= mdp.taken_by(mdp.find_choices(policy.product_states[0][product_states], actions))
        successors = Successors.of(mdp, taken)
    return replace(policy, guards=guard_slots(program), signatures=program.actions.signatures, successors=successors)


def _unrefined(policy: TablePolicy, card: Score, best: Unconstrained, tolerance: float) -> Answer:
    """Nothing bounds the optimum more closely than its value without the requirements."""
    upper = best.verdict.optima[-1][1].upper if best.verdict.optima else math.inf
    fault = "may never end" if card.value is None else "breaks a requirement"
    # A `max` or `min` line can put the optimum below what this policy earns.
    ranked = any(figure.threshold is None for figure in card.requirements.values())
    answer = as_chosen(
        card,
        (-math.inf if ranked else math.inf, upper),
        tolerance,
        f"the lifted policy {fault}; without --no-refine it is put right",
    )
    return replace(answer, policy=policy)


@contextmanager
def _timing(seconds: dict[str, float], stage: str) -> Iterator[None]:
    began = perf_counter()
    yield
    seconds[stage] += perf_counter() - began


class _Lifting:
    """The small model's policies, each with its true score on the full model."""

    def __init__(self, reduction: Reduction, tolerance: float, deterministic: bool) -> None:
        self.reduction, self._tolerance, self._deterministic = reduction, tolerance, deterministic
        self._small_tolerance = tolerance if reduction.quotient.exact else max(tolerance, _ROUGH_TOLERANCE)
        self._unconstrained = cache(partial(solve_unconstrained, reduction.small, self._small_tolerance))
        self.constrained = self._lift(reduction.small)

    def unconstrained(self) -> tuple[TablePolicy, Score] | None:
        return self._lift(self.reduction.small.requiring(()))

    def guess(self) -> Floats | None:
        """Exact values make the full solve a proof. Rough ones are a worse start than none."""
        quotient, small = self.reduction.quotient, self.reduction.small
        return (
            quotient.lift_values(self._unconstrained().values.first)
            if quotient.exact and not small.requirements
            else None
        )

    def describe(self, answer: Answer) -> Abstracted:
        full, small, quotient = self.reduction.full, self.reduction.small, self.reduction.quotient
        lifted = self.constrained[1] if self.constrained else None
        plain = self.unconstrained() if answer.unconstrained else None
        as_bounded = small.mdp.discount == full.mdp.discount and (quotient.exact or not full.requirements)
        loss = None
        if answer.status == Status.OPTIMAL and answer.value is not None and lifted and lifted.value is not None:
            loss = answer.value - lifted.value if math.isfinite(lifted.value) else None
        return Abstracted(
            method=self.reduction.method,
            mdp=small.mdp,
            block_of_state=quotient.block_of_state,
            exact=quotient.exact,
            lifted=lifted,
            lifted_unconstrained=plain[1] if plain else None,
            loss=loss,
            loss_bound=quotient.loss_bound if as_bounded and (quotient.exact or full.mdp.horizon is None) else None,
        )

    def _lift(self, small: Problem) -> tuple[TablePolicy, Score] | None:
        began, full = perf_counter(), self.reduction.full
        solve = partial(
            _solve,
            tolerance=self._small_tolerance,
            unconstrained=self._unconstrained,
            deterministic=self._deterministic,
        )
        with suppress(LimitError):  # the small model never decides the status
            answer, checked = solve(small)
            if answer.status == Status.INFEASIBLE and not self.reduction.quotient.exact:
                answer, checked = solve(_within_reach(small))
            if answer.table:
                policy, seconds = self.reduction.lift(answer.table, checked.problem.automaton), perf_counter() - began
                return policy, replace(evaluate_policy(full, policy, self._tolerance), seconds=seconds)
        return None


def _within_reach(small: Problem) -> Problem:
    """Averaging blurs a model, which may then miss a threshold that the full one meets. It is asked to come close."""
    lines = small.requirements
    nearest = nearest_thresholds(ConstrainedMdp.following(small, lines), lines, _ROUGH_TOLERANCE, {})
    return small.requiring(
        replace(each, threshold=Fraction(str(nearest[each.name]))) if each.name in nearest else each for each in lines
    )
