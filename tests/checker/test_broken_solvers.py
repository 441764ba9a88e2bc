"""Each solver is broken on purpose. The answer must then be refused."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.checker.admissible import Admissible
from mdplang.checker.bellman import BellmanBound
from mdplang.checker.duality import DualBound, Exclusion
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Ceiling, Infeasible, Optimal, Unbounded
from mdplang.checker.verdict import check
from mdplang.planning import column_generation, lexicographic, occupation, pricing, unconstrained
from mdplang.planning.long_run import LongRun
from mdplang.planning.patrol import Patrol
from mdplang.policy.plan import Plan
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.objectives import Lagrangian, Objective, Total
from mdplang.solve import ChainSolver, driver, iteration
from mdplang.solve.average import Gains
from mdplang.solve.induction import Induction
from tests.cli.running import CASES

FIELD = """grid 4 x 3
slip 0.2
start at (0, 1)
goal at (3, 1) reward 10
region lava at (1..2, 1)
reward -1
cost steps: 1
"""
SAFE = "require safe: G !lava with probability >= 0.7\n"
SPECS = {
    "shortest path": FIELD,
    "discounted": FIELD + "discount 0.9",
    "horizon": FIELD + "horizon 12",
    "threshold": FIELD + SAFE,
    "discounted threshold": FIELD + SAFE + "discount 0.9",
    "deadline": FIELD + "require soon: F[0,6] goal with max probability",
    "deadline and threshold": FIELD + SAFE + "require soon: F[0,9] goal with probability >= 0.5",
    "no reward": FIELD.replace(" reward 10", "").replace("reward -1", "")
    + "require safe: G !lava with max probability",
}
TIMED = ["horizon", "deadline", "deadline and threshold"]
STATIONARY = ["shortest path", "discounted", "threshold", "discounted threshold", "no reward"]
PRICED = ["threshold", "discounted threshold", "deadline and threshold"]


def solve(name):
    return mdplang.loads(SPECS[name]).solve(explain=False)


@pytest.fixture(scope="module")
def right():
    solutions = {name: solve(name) for name in SPECS}
    assert {solution.status for solution in solutions.values()} == {"optimal"}
    return solutions


def assert_refused(name, right):
    solution = solve(name)
    assert solution.status == "unproven" and solution.note
    assert solution.bounds[1] >= right[name].bounds[0]


def change_optimise(monkeypatch, change):
    def broken(mdp, *args, **options):
        return change(mdp, lambda model=mdp, **other: driver.optimise(model, *args, **options | other), options)

    for module in (pricing, unconstrained):
        monkeypatch.setattr(module, "optimise", broken)


@pytest.mark.parametrize("name", STATIONARY)
def test_a_solver_that_ignores_the_objective(name, right, monkeypatch):
    def longest_way_round(mdp, optimise, options):
        costs = -1.0 - 5 * (mdp.actions == 3)
        return optimise(
            replace(mdp, rewards=costs), final=None if options.get("final") is None else 0 * options["final"]
        )

    change_optimise(monkeypatch, longest_way_round)
    assert_refused(name, right)


@pytest.mark.parametrize("name", ["shortest path", "discounted", "threshold", "no reward"])
def test_a_solver_that_returns_another_policy(name, right, monkeypatch):
    def first_choices(mdp, optimise, _):
        return replace(optimise(), policy=np.where(mdp.terminal, -1, mdp.first_choice[:-1]).astype(np.int32))

    change_optimise(monkeypatch, first_choices)
    assert_refused(name, right)


@pytest.mark.parametrize("name", STATIONARY)
@pytest.mark.parametrize("error", [1e-3, 1e9])
def test_a_solver_that_returns_too_low_a_bound(name, error, right, monkeypatch):
    def lowered(mdp, optimise, _):
        found = optimise()
        upper = found.upper - error * ~mdp.terminal
        return replace(found, upper=upper, upper_proof=BellmanBound(mdp, upper))

    change_optimise(monkeypatch, lowered)
    assert_refused(name, right)


@pytest.mark.parametrize("name", ["shortest path", "discounted", "threshold"])
def test_iteration_that_stops_at_once(name, right, monkeypatch):
    monkeypatch.setattr(iteration.Iteration, "converge", lambda self, start, *args, **options: start)
    monkeypatch.setattr(driver, "IMPROVEMENTS", 0)
    assert_refused(name, right)


@pytest.mark.parametrize("name", TIMED)
@pytest.mark.parametrize("fault", ["minimises", "stops early"])
def test_broken_backward_induction(name, fault, right, monkeypatch):
    back_up = Induction.back_up

    def broken(self, stretch):
        if fault == "minimises":
            resting = np.where(np.isfinite(stretch.resting), -stretch.resting, -np.inf)
            return back_up(self, replace(stretch, rewards=-stretch.rewards, resting=resting))
        return back_up(self, replace(stretch, rewards=-1.0 * (stretch.stage.mdp.actions == 3), steps=stretch.steps[:1]))

    monkeypatch.setattr(Induction, "back_up", broken)
    assert_refused(name, right)


@pytest.mark.parametrize("name", PRICED)
def test_column_generation_that_stops_early(name, right, monkeypatch):
    monkeypatch.setattr(column_generation, "ROUNDS", 1)
    assert_refused(name, right)


@pytest.mark.parametrize("name", PRICED)
def test_column_generation_that_believes_a_false_bound(name, right, monkeypatch):
    monkeypatch.setattr(column_generation.ColumnGeneration, "_maximise", lambda self: self._finish())
    monkeypatch.setattr(column_generation, "less_levels", lambda *_: -1e9)
    assert_refused(name, right)


@pytest.mark.parametrize("name", PRICED)
def test_a_planner_that_eases_the_thresholds(name, right, monkeypatch):
    of = column_generation.Row.of
    monkeypatch.setattr(
        column_generation.Row, "of", lambda *given: replace(of(*given), level=of(*given).level - Fraction(1, 10**6))
    )
    solution = solve(name)
    assert solution.status == "unproven" and "`safe`" in solution.note


@pytest.mark.parametrize("name", ["threshold", "discounted threshold"])
def test_a_chain_solver_that_flatters_its_policy(name, right, monkeypatch):
    honest = ChainSolver.__call__

    def flattering(self, chain, *given):
        values, below, _ = honest(self, chain, *given)
        values = np.where(chain.terminal, values, values + 0.1 * (chain.rewards.any() or -1))
        return values, BellmanBound(chain, values, below.policy), BellmanBound(chain, values)

    monkeypatch.setattr(ChainSolver, "__call__", flattering)
    assert_refused(name, right)


# Proposals that are false outright


def problem_of(text):
    return ConstrainedMdp.of(mdplang.loads(text).problem)


@pytest.mark.parametrize("name", SPECS)
def test_a_false_claim_of_infeasibility(name):
    problem = problem_of(SPECS[name])
    optimal = lexicographic.plan(problem, 1e-6).proposal
    assert check(problem, optimal, 1e-6).status == "optimal"
    policies = Admissible(problem)
    negative = Lagrangian(None, [(-1.0, each.objective) for each in problem.constraints])
    for dual in (None, optimal.ceilings[-1].dual, DualBound(policies, negative, policies.timed_steps)):
        assert check(problem, Infeasible(dual), 1e-6).status == "unproven"


def test_a_bound_for_another_question():
    model = mdplang.loads(SPECS["threshold"])
    problem = ConstrainedMdp.of(model.problem)
    (line,) = model.program.requirements
    strict = lexicographic.plan(problem, 1e-6).proposal
    assert check(problem.requiring([replace(line, threshold=Fraction(1, 2))]), strict, 1e-6).status == "unproven"
    assert check(problem.requiring([]), strict, 1e-6).status == "unproven"
    assert check(problem_of(SPECS["threshold"]), strict, 1e-6).status == "unproven"


def test_odds_that_do_not_add_up():
    problem = problem_of(SPECS["threshold"])
    optimal = lexicographic.plan(problem, 1e-6).proposal
    policy = Mixture(tuple((0.999999999 * weight, plan) for weight, plan in optimal.policy.parts))
    assert check(problem, replace(optimal, policy=policy), 1e-6).status == "unproven"


MINE = """var s: {home, mine, done, crash} = home
action leave when s == home { s = draw(done: 0.9, crash: else); reward 1 }
action enter when s == home { s = mine }
action dig when s == mine { reward PAY }
action quit when s == mine { s = crash }
terminal when s == done or s == crash
require safe: G(s != crash) with probability >= LEVEL"""


def mine(pay, level):
    """With the policy that leaves at once, and the choice that digs."""
    problem = problem_of(MINE.replace("PAY", str(pay)).replace("LEVEL", str(level)))
    tail = problem.product.tail
    leaves = np.where(tail.terminal, -1, np.where(np.arange(tail.state_count) == 0, 0, 3)).astype(np.int32)
    return problem, Mixture.of(PolicyEvaluation(problem.product, Plan(leaves), ChainSolver())), tail.actions == 2


@pytest.mark.parametrize(
    ("pay", "level", "status"), [(1, 0.8, "unbounded"), (0, 0.8, "unproven"), (1, 0.9, "unproven")]
)
def test_a_loop_must_pay_and_be_allowed(pay, level, status):
    problem, leaving, digging = mine(pay, level)
    assert check(problem, Unbounded(digging, leaving), 1e-6).status == status


def test_a_loop_cannot_be_left_out_of_a_bound_if_a_policy_may_enter_it():
    problem, leaving, digging = mine(1, 0.8)
    whole, inside = (
        Admissible(problem),
        np.isin(np.arange(len(problem.product.ends)), problem.product.tail.owners[digging]),
    )
    found = pricing.Pricing(Admissible(problem, (), Exclusion(whole, inside))).solve(
        Lagrangian(Objective(1, Total())), column_generation.Accuracy(1e-9)
    )
    assert isinstance(found, pricing.PayingLoop)
    # The proof that there is no room at 0.9 does not carry over to 0.8.
    tight = mdplang.loads(MINE.replace("PAY", "1").replace("LEVEL", "0.9"))
    problem = ConstrainedMdp.of(tight.problem)
    optimal = lexicographic.plan(problem, 1e-6).proposal
    assert check(problem, optimal, 1e-6).status == "optimal"
    looser = problem.requiring([replace(tight.program.requirements[0], threshold=Fraction(9, 10) - Fraction(1, 10**9))])
    assert check(looser, optimal, 1e-6).status == "unproven"
    assert check(looser, Optimal(leaving, (Ceiling(None),)), 1e-6).status == "unproven"


def test_a_later_question_is_not_changed_by_an_earlier_one():
    def at(level):
        return mdplang.loads(MINE.replace("PAY", "1").replace("LEVEL", str(level))).solve(explain=True)

    solution = at(0.9)
    assert (solution.status, solution.value) == ("optimal", approx(1))
    assert [point.threshold for point in solution.requirements["safe"].curve] in ([], [0.9])
    assert {at(level).status for level in (0, 0.18, 0.899999999)} == {"unbounded"}


@pytest.mark.parametrize("case", ["coin_toss", "compromise", "risk_early", "energy_budget"])
def test_each_point_of_a_curve_is_a_direct_solve(case):
    model = mdplang.load(CASES / "requirements" / f"{case}.mdp")
    solution, points = model.solve(explain=True), 0
    for line in model.program.requirements:
        for point in solution.requirements[line.name].curve:
            moved = replace(line, threshold=Fraction(repr(point.threshold)))
            lines = tuple(moved if each is line else each for each in model.program.requirements)
            direct = mdplang.Model(replace(model.program, requirements=lines)).solve(explain=False)
            assert point.bounds[0] <= direct.bounds[1] and direct.bounds[0] <= point.bounds[1]
            points += 1
    assert points > 3


TWO_PLACES = """var at: 0..1 = 0
action stay { reward 1 + at }
action cross { at = 1 - at }
criterion average
"""


@pytest.mark.parametrize("claimed", [1.0, 2.0, 3.0])
def test_a_gain_solver_that_stays_in_the_wrong_place(claimed, monkeypatch):
    def stubborn(mdp, numbers, *_):
        level = np.zeros(mdp.state_count)
        return Gains(np.array([claimed]), level, np.array([0, 3], np.int32), level, level)

    monkeypatch.setattr(pricing, "optimise_gains", stubborn)
    monkeypatch.setattr(LongRun, "plans", lambda *_: [Plan(np.array([0, 1], np.int32))])
    solution = mdplang.loads(TWO_PLACES).solve(explain=False)
    assert solution.status == "unproven" and solution.bounds[0] <= 1 and solution.bounds[1] >= 2


def test_a_patrol_that_forgets_a_goal(monkeypatch):
    monkeypatch.setattr(Patrol, "rarely", lambda self, plan, *_: plan)
    solution = mdplang.loads(TWO_PLACES + "require back: G F at == 0").solve(explain=False)
    assert (solution.status, solution.requirements["back"].met) == ("unproven", False)


def test_odds_that_miss_the_limit_leave_the_coin(monkeypatch):
    honest = occupation.drawing_by
    monkeypatch.setattr(occupation, "drawing_by", lambda plan, mdp, uses: honest(plan, mdp, uses + 1))
    text = "discount 0.5\nvar k: 0..1 = 0\naction a { reward -1 }\naction b { cost c: 1 }\nrequire total(c) <= 0.2"
    solution = mdplang.loads(text).solve(explain=False)
    assert (solution.status, solution.policy.weights.round(6).tolist()) == ("optimal", [0.9, 0.1])
