"""Long-run averages and formulas on random models, against linear programs, brute force and Storm."""

import numpy as np
import pytest
from pytest import approx

import mdplang
from tests.logic.textbook import random_formula, show
from tests.planning.multichain import LIMITS, Tables


def seeds(count, each=10):
    return pytest.mark.parametrize("seeds", [range(first, first + each) for first in range(0, count, each)], ids=str)


def solved(text):
    """The policy must have the same figures when it is scored afresh."""
    model = mdplang.loads(text)
    solution = model.solve(explain=False)
    if solution.policy:
        again = model.evaluate(solution.policy)
        assert again.value == approx(solution.value, abs=1e-6) and again.meets_requirements, text
    return solution


def check_bias(seed):
    tables = Tables(seed, 5, rewards=[0, 1, 1, 2] if seed % 2 else [-1, 0, 0, 0, 3])
    solution = mdplang.loads(tables.spec() + "criterion average").solve(explain=False)
    figures = [tables.gain_and_bias(policy) for policy in tables.policies()]
    gain = max(figures)[0]
    bias = max(bias for own, bias in figures if own > gain - 1e-9)
    assert solution.status == "optimal" and solution.bounds[0] - 1e-12 <= gain <= solution.bounds[1] + 1e-12, seed
    ours = next(tables.policies())
    for state, action in zip(solution.model.states, solution.policy.table(), strict=True):
        ours[state["s"]] = action if action >= 0 else ours[state["s"]]
    assert tables.gain_and_bias(ours) == approx((gain, bias), abs=1e-6), seed
    assert (solution.values[0], solution.relative_values[0]) == approx((gain, bias), abs=1e-5), seed


@seeds(60, 30)
def test_the_policy_has_the_best_gain_and_then_the_best_bias(seeds):
    for seed in seeds:
        check_bias(seed)


def check_limits(seed):
    tables = Tables(seed)
    rng, lines, limits, chances = tables.rng, ["criterion average"], [], []
    for name in rng.sample("abk", rng.randint(0, 2)):
        sign, level = rng.choice([1, -1]), rng.choice([0.13, 0.37, 0.61, 0.83])
        lines.append(f"require average({name}) {'<=' if sign > 0 else '>='} {level}")
        limits.append((sign * tables.amounts(name), sign * level))
    for text in rng.sample(list(LIMITS), rng.randint(not limits, 2)):
        sign, level = rng.choice([(1, 1), (1, 1), (1, 0.57), (1, 0.23), (-1, 0.47), (-1, 0)])
        lines.append(f"require {text} with probability {'>=' if sign > 0 else '<='} {level}")
        chances.append((text, sign, level))
    solution, best = solved(tables.spec() + "\n".join(lines)), tables.optimum(limits, chances)
    assert solution.status == ("infeasible" if best is None else "optimal"), (seed, solution.note, best)
    assert solution.value == approx(best, abs=1e-5), seed


@seeds(60)
def test_limits_on_averages_and_formulas_match_the_multichain_linear_program(seeds):
    for seed in seeds:
        check_limits(seed)


def for_storm(formula):
    if isinstance(formula, str):
        return f'"{formula}"'
    operator, _, *operands = formula
    left, right = for_storm(operands[0]), for_storm(operands[-1])
    spelt = {
        "not": f"!{left}", "and": f"{left} & {right}", "or": f"{left} | {right}", "->": f"(!{left}) | {right}",
        "<->": f"({left} & {right}) | ((!{left}) & (!{right}))", "U": f"{left} U {right}",
        "W": f"({left} U {right}) | (G {left})",
    }  # fmt: skip
    return f"({spelt.get(operator, f'{operator} {left}')})"


def check_formula(seed, folder):
    """Returns whether Storm had an answer."""
    stormpy = pytest.importorskip("stormpy")
    tables = Tables(seed, 9)
    rng = tables.rng
    formula = (rng.choice("GF"), None, (rng.choice("GF"), None, random_formula(rng, "abc", 2, bounded=0)))
    formula = (rng.choice(["and", "or", "U", "W", "<->"]), None, random_formula(rng, "abc", 3, bounded=0), formula)
    way, setting = rng.choice(["max", "min"]), rng.choice(["discount 0.5", "criterion average", None])
    text = f"{tables.spec(bool(setting))}{setting or ''}\nrequire f: {show(formula)} with {way} probability"
    solution = solved(text)
    assert solution.status == "optimal", (seed, solution.note)
    (folder / "model.nm").write_text(tables.prism())
    program = stormpy.parse_prism_program(str(folder / "model.nm"))
    (question,) = stormpy.parse_properties(f"P{way}=? [{for_storm(formula)}]", program)
    model = stormpy.build_model(program)
    try:
        theirs = stormpy.model_checking(model, question).get_value(*model.initial_states)
    except RuntimeError:  # on some acceptance conditions
        return False
    assert solution.requirements["f"].probability == approx(theirs, abs=1e-4), seed
    return True


@seeds(40)
def test_random_formulas_match_storm(seeds, tmp_path):
    assert np.mean([check_formula(seed, tmp_path) for seed in seeds]) > 0.5
