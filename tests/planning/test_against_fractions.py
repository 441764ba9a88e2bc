"""Probabilities and thresholds from 1e-12 to 1, rewards from 1e-9 to 1e9 and discounts up to 0.99999."""

from fractions import Fraction

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mdplang
from tests.planning.exact import COST, GOOD, VALUE, Spec, maximum

TOLERANCE, SLACK = Fraction(1, 10**6), Fraction(1, 10**9)
SIGNS = {">=": 1, "max": 1, "<=": -1, "min": -1}


def random_spec(rng):
    def chance():
        return Fraction(rng.randint(1, 4), 10 ** rng.choice([1, 1, 1, 2, 4, 6, 9, 12]))

    horizon = rng.choice([None, None, 2])
    count, unit = rng.choice([1, 2] if horizon else [1, 2, 3]), Fraction(10) ** rng.choice([-9, -4, 0, 0, 5, 9])
    cost_unit = Fraction(10) ** rng.choice([-9, 0, 0, 9])

    def choice():
        ending = rng.choice([count, count + 1])
        others = rng.sample([state for state in range(count + 2) if state != ending], rng.choice([1, 2]))
        successors = [ending, *others] if rng.random() < 0.5 else [*others, ending]
        outcomes = {successor: chance() for successor in successors[:-1]}
        outcomes[successors[-1]] = 1 - sum(outcomes.values())
        return unit * rng.randint(-5, 5), cost_unit * rng.randint(0, 3), outcomes

    discount = rng.choice([Fraction(1), Fraction(1), Fraction(9, 10), Fraction(999, 1000), Fraction(99999, 100000)])
    spec = Spec([[choice() for _ in range(2)] for _ in range(count)], discount, horizon, [])
    corners = spec.corners()
    # Under a discount, a probability may ask for a policy that reads the clock, which the corners leave out.
    for figure in rng.choice([[], [COST], [GOOD], [GOOD], [COST, GOOD]] if horizon or discount == 1 else [[], [COST]]):
        relation = rng.choice([">=", "<="] if figure == COST else list(SIGNS))
        low, high = sorted(rng.choice(corners)[figure] for _ in range(2))
        share = rng.choice([Fraction(0), Fraction(1), Fraction(1, 3), Fraction(1, 10**6), 1 - Fraction(1, 10**6)])
        threshold = low + share * (high - low)
        threshold += (
            rng.choice([0, 0, 1, -1]) * size(figure, threshold) * rng.choice([Fraction(1, 10**5), Fraction(1, 2)])
        )
        spec.lines.append((figure, relation, None if relation in ("max", "min") else threshold))
    return spec, corners


def size(figure, amount):
    return min(amount, 1 - amount) if figure == GOOD else abs(amount)


def own_figures(spec, policy):
    states, memories = policy.product_states
    positions = {state: position for position, state in enumerate(states) if not memories[position]}

    def plan(number):
        def action(state, step):
            found = [index for index, values in enumerate(policy.states) if values["s"] == state and index in positions]
            odds = policy.plans[number].odds(positions[found[0]], step) if found else [(-1, 0, 1.0)]
            total = sum(Fraction(share) for _, _, share in odds)
            return {
                int(policy.actions[each][-1]) if each >= 0 else 0: Fraction(share) / total for each, _, share in odds
            }

        return [[action(state, step) for state in range(len(spec.table))] for step in range(spec.horizon or 1)]

    weights = list(map(Fraction, policy.weights))
    parts = [[weight / sum(weights) * each for each in spec.figures(plan(n))] for n, weight in enumerate(weights)]
    return list(map(sum, zip(*parts, strict=True)))


def assert_holds_closely(bounds, exact, scale):
    low, high = map(Fraction, bounds)
    assert low <= exact <= high
    assert high - low <= TOLERANCE * scale


def is_ill_conditioned(spec, corners, floors):
    """Whether moving the lines by a few hundred times the rounding of a float moves an optimum by the tolerance."""
    objectives = [(figure, SIGNS[relation]) for figure, relation, level in spec.lines if level is None]
    for figure, sign in [*objectives, (VALUE, 1)]:
        eased = [(each, side, level - size(each, abs(level)) / 10**12) for each, side, level in floors]
        best = maximum(corners, figure, sign, floors)
        if best is None or maximum(corners, figure, sign, eased) - best > TOLERANCE * size(figure, abs(best)):
            return True
        floors = [*floors, (figure, sign, best)]
    return False


def check_spec(spec, corners):
    solution = mdplang.loads(spec.text).solve(explain=False)
    floors = [
        (figure, SIGNS[relation], SIGNS[relation] * level)
        for figure, relation, level in spec.lines
        if level is not None
    ]
    eased = [(figure, sign, level - SLACK * size(figure, abs(level))) for figure, sign, level in floors]
    if solution.status == "infeasible" or maximum(corners, VALUE, 1, eased) is None:
        assert solution.status == "infeasible" and maximum(corners, VALUE, 1, floors) is None
        return
    if solution.status == "unproven":
        assert is_ill_conditioned(spec, corners, floors), solution.note
        return
    assert solution.status == "optimal"
    own = own_figures(spec, solution.policy)
    assert all(sign * own[figure] >= level for figure, sign, level in eased)
    good = solution.measures["good"]
    assert_holds_closely(solution.measures["cost"].bounds, own[COST], own[COST])
    assert_holds_closely(good.bounds, own[GOOD], own[GOOD])
    assert_holds_closely(good.complement_bounds, 1 - own[GOOD], 1 - own[GOOD])
    floors = [(figure, sign, min(level, sign * own[figure])) for figure, sign, level in floors]
    for figure, relation, level in spec.lines:
        if level is None:
            best = maximum(corners, figure, SIGNS[relation], floors)
            assert best - SIGNS[relation] * own[figure] <= 2 * TOLERANCE * size(figure, abs(best))
            floors.append((figure, SIGNS[relation], SIGNS[relation] * own[figure]))
    rewards = [abs(reward) for choices in spec.table for reward, _, _ in choices]
    cancels = len({reward > 0 for choices in spec.table for reward, _, _ in choices if reward}) > 1 or not own[VALUE]
    scale = max(abs(own[VALUE]), min(1, 10 * max(rewards)) * cancels)
    assert_holds_closely(solution.bounds, own[VALUE], 2 * scale)
    assert_holds_closely(solution.bounds, maximum(corners, VALUE, 1, floors), 2 * scale)


@settings(max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_every_figure_is_proven_relative_to_its_own_size(rng):
    check_spec(*random_spec(rng))
