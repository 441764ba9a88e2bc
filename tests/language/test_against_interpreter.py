"""Random specs mean what the plain interpreter says. For a long run: `python -m THIS_MODULE FIRST_SEED LAST_SEED`."""

import re
import sys
import zlib
from collections import Counter, defaultdict

import pytest
from pytest import approx

import mdplang
from mdplang.dynamics import build
from mdplang.language import parse_program
from mdplang.variables import compact
from tests.language.interpreter import Fault, shown
from tests.language.random_models import TABLES, random_model
from tests.language.semantics import Process, TooLarge

ENDLESS = 36  # steps, after which a discount of a half leaves nothing that matters
# These are refused even on a line that no run reaches.
OF_CONSTANTS = re.compile(
    "is out of range|is not a probability|division by zero|has no row|of nothing|to nothing|takes -?\\d steps"
)


class Interpreted:
    def __init__(self, process):
        self.process, self.start = process, process.start

    def seen(self, state):
        values = dict(state.values)
        if "@" in values:
            values["x"], values["y"] = values.pop("@")
        return tuple(sorted((name, shown(value)) for name, value in values.items()))

    def choices(self, state):
        return {str(choice): outcomes for choice, outcomes in self.process.choices(state).items()}

    def final_payments(self, state):
        return self.process.final_payments(state)


class Compiled:
    def __init__(self, program):
        self.program, self.built = program, build(program, compiled=False)
        self.start = {state: p for state, p in enumerate(self.built.mdp.start) if p}

    def seen(self, state):
        row, own = self.built.states.rows[state].tolist(), [v for v in self.program.variables if v.role == "own"]
        return tuple(sorted((variable.name, compact(variable.read(row))) for variable in own))

    def is_unpaid(self, state):
        """A run that has ended from the start takes one step, for its payments `when ended`."""
        return any(self.built.states.rows[state, v.slot] for v in self.program.variables if v.name == "ended:unpaid")

    def choices(self, state):
        return {} if self.is_unpaid(state) else self.rows(state)

    def rows(self, state):
        mdp, found = self.built.mdp, {}
        for choice in mdp.choices_of(state):
            outcomes = mdp.outcomes_of(choice)
            successors = dict(zip(mdp.successors[outcomes].tolist(), mdp.probabilities[outcomes], strict=True))
            paid = {None: mdp.rewards[choice]} | {name: amounts[choice] for name, amounts in mdp.costs.items()}
            found[self.program.actions[mdp.actions[choice]].name] = successors, paid
        return found

    def final_payments(self, state):
        return next(iter(self.rows(state).values()))[1] if self.is_unpaid(state) else {}


def behaviour(model, steps, discount):
    """What can be seen of a policy that takes every choice, with odds of its own for each state and action.

    That is the probability of each step, state, action and successor, and the total of each account.
    """
    flows, totals, weights, known = defaultdict(float), defaultdict(float), model.start, {}
    for step in range(steps + 1):
        following = defaultdict(float)
        for state, weight in weights.items():
            seen, choices = known.get(state) or known.setdefault(state, (model.seen(state), model.choices(state)))
            odds = {name: 1 + zlib.crc32(f"{seen}{name}".encode()) % 7 for name in choices} if step < steps else {}
            for account, amount in model.final_payments(state).items():
                totals[account] += discount**step * weight * amount
            for name, odd in odds.items():
                (successors, paid), share = choices[name], weight * odd / sum(odds.values())
                for account, amount in paid.items():
                    totals[account] += discount**step * share * amount
                for successor, probability in successors.items():
                    following[successor] += share * probability
                    if step < 6:
                        flows[step, seen, name, model.seen(successor)] += share * probability
        weights = following
    return flows, {account: totals[account] for account in (None, "fuel")}


def close(number):
    return approx(float(number), rel=1e-5, abs=1e-5)


def compare(text):
    """Says how the spec turned out."""
    try:
        process = Process(text, TABLES)
    except TooLarge:
        return "large"
    except Fault:
        with pytest.raises(mdplang.SpecError):
            build(parse_program(text, files=TABLES), compiled=False)
        return "fault"
    try:
        model, spec = mdplang.Model(parse_program(text, files=TABLES)), process.spec
    except mdplang.SpecError as error:
        if all(OF_CONSTANTS.search(each.message) for each in error.diagnostics):
            return "faulty constant"
        raise
    steps, discount = spec.horizon or ENDLESS, float(spec.discount)
    flows, totals = behaviour(Compiled(model.program), steps, discount)
    expected_flows, expected_totals = behaviour(Interpreted(process), steps, discount)
    assert sorted(flows.keys() ^ expected_flows.keys()) == []
    assert flows == approx(expected_flows, rel=1e-9, abs=0)
    assert totals == approx(expected_totals, rel=1e-7, abs=1e-7)
    try:
        values = {name: process.value(steps, process.named(name)) for name in spec.policies}
    except Fault:
        with pytest.raises(mdplang.SpecError):
            [model.evaluate(policy) for policy in model.policies.values()]
        return "faulty policy"
    assert model.solve().value == close(process.value(steps))
    for name, value in values.items():
        score, policy = model.evaluate(model.policies[name]), process.named(name)
        assert score.value == close(value)
        for claim, account in process.totals.items():
            assert score.measures[claim].total == close(process.value(steps, policy, account))
        for claim in process.formulas if spec.horizon else ():
            assert score.measures[claim].probability == close(process.value(steps, policy, claim=claim))
    return "model"


def test_random_specs():
    kinds = Counter(compare(random_model(seed)) for seed in range(24))
    assert kinds["model"] > 12
    assert kinds["fault"] > 0


def main(first, last):
    kinds = Counter()
    for seed in range(first, last):
        try:
            kinds[compare(random_model(seed))] += 1
        except (Exception, pytest.fail.Exception) as error:
            line = error.__traceback__.tb_next.tb_lineno
            print(f"seed {seed}, line {line}: {type(error).__name__} {str(error)[:300]}", flush=True)
    print(dict(kinds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
