"""Random specs in every setting, against a linear program and an exact replay of the returned policy."""

import pytest
from pytest import approx

import mdplang
from tests.planning.occupation import Program, replay
from tests.planning.scenarios import Scenario

CLOSE = {"abs": 1e-6, "rel": 1e-6}
SEEDS = range(25)


def solve(scenario, program, **options):
    if program.maximum(0 * program.reward) is None:
        with pytest.raises(mdplang.SpecError, match="never end"):
            mdplang.loads(scenario.text).solve()
        return None
    return mdplang.loads(scenario.text).solve(**options)


def assert_attained(scenario, solution):
    reward, cost, chances = replay(scenario, solution.policy)
    assert solution.bounds[0] - 1e-8 <= reward <= solution.bounds[1] + 1e-8
    assert solution.measures["spent"].total == approx(cost, **CLOSE)
    assert cost <= (scenario.budget or cost) + 1e-8
    for number, (chance, (relation, level)) in enumerate(zip(chances, scenario.requirements, strict=True)):
        assert solution.requirements[f"r{number}"].probability == approx(chance, abs=1e-6)
        assert solution.measures[f"m{number}"].probability == approx(chance, abs=1e-6)
        assert {">=": chance >= level - 1e-8, "<=": chance <= level + 1e-8}.get(relation, True)


def assert_explains_conflict(scenario, program, solution):
    floors = program.thresholds()

    def feasible(names):
        return program.maximum(0 * program.reward, [floors[name] for name in names]) is not None

    assert not feasible(solution.conflict)
    assert all(feasible(set(solution.conflict) - {name}) for name in solution.conflict)
    figures = solution.requirements
    scenario.budget = figures["budget"].nearest + 1e-300 if scenario.budget else None
    scenario.requirements = [
        (relation, figures[f"r{number}"].nearest) for number, (relation, _) in enumerate(scenario.requirements)
    ]
    assert mdplang.loads(scenario.text).solve(explain=False).status in ("optimal", "unbounded")


@pytest.mark.parametrize("setting", ["horizon", "ending", "discounted"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_answer_is_the_programs(seed, setting):
    scenario = Scenario(seed, setting)
    program = Program(scenario)
    if not (solution := solve(scenario, program)):
        return
    for number in range(len(scenario.judges)):
        assert solution.requirements[f"r{number}"].best == approx(abs(program.maximum(program.gain(number))), abs=2e-6)
    if not (optimum := program.optimum()):
        assert solution.status == "infeasible"
        assert_explains_conflict(scenario, program, solution)
        return
    value, extremes = optimum
    assert solution.status == "optimal"
    assert len(solution.policy.plans) <= len(solution.requirements) + 1
    assert_attained(scenario, solution)
    for name, probability in extremes.items():
        assert solution.requirements[name].probability == approx(probability, abs=1e-6)
    assert solution.value == approx(value, **CLOSE)


@pytest.mark.parametrize("seed", SEEDS)
def test_with_paying_loops_the_answer_is_the_limit_of_longer_programs(seed):
    scenario = Scenario(seed, "farming")
    program = Program(scenario, 30)
    if not (solution := solve(scenario, program, explain=False)):
        return
    if not (optimum := program.optimum()):
        assert solution.status == "infeasible"
    elif solution.status == "unbounded":
        assert solution.loop.reward_per_step > 0
        assert Program(scenario, 60).optimum()[0] > optimum[0] + 0.01
    else:
        assert solution.status == "optimal"
        assert solution.value >= optimum[0] - 1e-6 * max(1, abs(optimum[0]))
        assert_attained(scenario, solution)


@pytest.mark.parametrize("setting", ["horizon", "ending", "discounted"])
@pytest.mark.parametrize("seed", range(100, 112))
def test_a_single_plan_attains_its_figures_and_the_gap_holds_the_optimum(seed, setting):
    scenario = Scenario(seed, setting)
    program = Program(scenario)
    if not (solution := solve(scenario, program, explain=False, deterministic=True)):
        return
    optimum = program.optimum()
    assert (solution.status == "infeasible") == (optimum is None)
    assert solution.status != "unproven"
    if solution.status in ("optimal", "approximate"):
        assert len(solution.policy.plans) == 1
        assert_attained(scenario, solution)
        assert solution.bounds[1] >= optimum[0] - 1e-6 * max(1, abs(optimum[0]))
