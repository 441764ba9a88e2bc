"""The CSV alone must say enough to run the policy: a plain reading of its rows earns what the checker proved."""

import csv
from collections import Counter, defaultdict

import pytest
from pytest import approx

import mdplang
from mdplang.interop.policy_csv import write_csv
from tests.report.endless import LOW_WEAR, PUT_OFF, SERVICE


def exported(text, path):
    solution = mdplang.loads(text).solve()
    write_csv(path, solution)
    write_csv(path, solution)  # which is refused unless the file is known as ours
    with path.open(encoding="utf-8", newline="") as file:
        return solution, list(csv.DictReader(file))


def follow(model, rows, steps):
    """The mean reward of each step, and the last chance of each state and mode."""
    mdp, table = model.mdp, defaultdict(lambda: defaultdict(list))
    for row in rows:
        state = model.states.index({name: int(row[name]) for name in model.states[0]})
        table[state, int(row.get("mode", 0))][int(row.get("from_step", 0))].append(row)
    mass, rewards = Counter({(state, 0): chance for state, chance in enumerate(mdp.start) if chance}), [0] * steps
    for step in range(steps):
        before, mass = mass, Counter()
        for (state, mode), chance in before.items():
            for row in table[state, mode][max(each for each in table[state, mode] if each <= step)]:
                (choice,) = (c for c in mdp.choices_of(state) if mdp.action_names[mdp.actions[c]] == row["action"])
                taken, outcomes = chance * float(row.get("probability", 1)), mdp.outcomes_of(choice)
                rewards[step] += taken * mdp.rewards[choice]
                for successor, odds in zip(mdp.successors[outcomes], mdp.probabilities[outcomes], strict=True):
                    mass[successor, int(row.get("next_mode", 0))] += taken * odds
    return rewards, mass


@pytest.mark.parametrize(
    ("text", "steps", "columns"),
    [(LOW_WEAR, 8, {"from_step", "probability"}), (PUT_OFF, 100, {"from_step", "mode", "next_mode"})],
    ids=["odds", "modes"],
)
def test_the_rows_earn_the_value(text, steps, columns, tmp_path):
    solution, rows = exported(text, tmp_path / "policy.csv")
    assert rows[0].keys() == {*solution.model.states[0], *columns, "action", "value_without_requirements"}
    rewards, mass = follow(solution.model, rows, steps)
    assert sum(each * solution.model.mdp.discount**step for step, each in enumerate(rewards)) == approx(solution.value)
    assert {mode for _, mode in mass} == ({0, 1} if "mode" in columns else {0})


def test_an_average_has_its_shares_of_time(tmp_path):
    solution, rows = exported(SERVICE, tmp_path / "policy.csv")
    rewards, mass = follow(solution.model, rows, 200)
    assert rewards[-1] == approx(solution.value)
    shares = [float(row["share_of_time"]) for row in rows if row["share_of_time"]]
    assert shares == approx([0.75, 0.25]) == [mass[state, 0] for state in range(2)]
    assert [float(row["relative_value_without_requirements"]) for row in rows] == approx([0.5, 0.5, -0.5])
