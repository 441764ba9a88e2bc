"""Averages, odds and modes as a reader sees them, against closed forms and a plain recursion."""

from functools import cache

from pytest import approx

import mdplang
from mdplang.report import payload
from mdplang.report.maps import policy_arrows
from mdplang.report.samples import sample_runs
from mdplang.report.sweep import write_sweep_report
from mdplang.results import result_json
from tests.report.endless import FUTURES, LOW_WEAR, PUT_OFF, SERVICE


@cache
def solved(text):
    return mdplang.loads(text).solve()


def opened(text, visit, tmp_path):
    solved(text).report(tmp_path / "report.html")
    return visit(tmp_path / "report.html")


def texts(page, selector):
    return [" ".join(each.replace("\N{MINUS SIGN}", "-").split()) for each in page.locator(selector).all_inner_texts()]


def move(page, name, position):
    page.get_by_label(name, exact=True).fill(str(position))


def earnings(solution, last):
    """From a state, step and mode of a plan with no memory."""
    mdp, (plan,) = solution.model.mdp, solution.policy.plans

    @cache
    def earned(state, step, mode):
        total = 0.0
        for action, after, chance in plan.odds(state, step, mode) if step < last else ():
            (choice,) = (each for each in mdp.choices_of(state) if mdp.actions[each] == action)
            outcomes = zip(
                *(each[mdp.outcomes_of(choice)] for each in (mdp.successors, mdp.probabilities)), strict=True
            )
            later = sum(odds * earned(successor, step + 1, after) for successor, odds in outcomes)
            total += chance * (mdp.rewards[choice] + mdp.discount * later)
        return total

    return earned


def test_actions_rank_by_gain_and_then_by_bias(visit, tmp_path):
    page = opened(FUTURES, visit, tmp_path)
    assert "Value per step 1.5" in texts(page, "#verdict")[0]
    assert texts(page, "#choices summary") == ["gamble -1.5", "shortcut -3.5", "settle 1 per step"]
    rows = ["fork gamble 1.5 -1.5 0", "steady live 1 0 0", "boom live 3 0 0.5", "bust live 0 0 0.5"]
    assert texts(page, "#table tbody tr") == rows
    assert "total" not in texts(page, "#player")[0].lower()


def test_the_odds_and_shares_of_an_average(visit, tmp_path):
    page = opened(SERVICE, visit, tmp_path)
    assert texts(page, "#odds li") == ["wait 0.667", "accept 0.333"]
    assert "draws its action when busy = 0" in (verdict := texts(page, "#verdict")[0]) and "coin" not in verdict
    page.fill("#search", "chance < 1")
    assert texts(page, "#table tbody tr") == ["0 wait / accept 0.667 / 0.333 0.5 0.75"]
    page.click("#step-on")
    assert "drawn with chance" in texts(page, "#moment-text")[0]


def test_values_follow_odds_that_change_with_the_step(visit, tmp_path):
    page, earned = opened(LOW_WEAR, visit, tmp_path), earnings(solved(LOW_WEAR), 8)
    assert earned(0, 0, 0) == approx(solved(LOW_WEAR).value)
    for step in (0, 3, 7):
        move(page, "step", step)
        shown = list(map(float, texts(page, "#table td:nth-child(4)")))
        assert shown == approx([earned(state, step, 0) for state in range(3)], 1e-5)


def test_the_reader_and_the_player_choose_the_mode(visit, tmp_path):
    page, solution = opened(PUT_OFF, visit, tmp_path), solved(PUT_OFF)
    settles, menu, actions = solution.policy.plans[0].settles, page.get_by_label("mode", exact=True), set()
    earned = earnings(solution, settles + 40)
    page.fill("#search", "x >= 0")
    for step, mode in ((0, 0), (settles - 1, 1), (settles, 0), (settles, 1)):
        move(page, "step", step)
        menu.select_option(index=mode)
        shown = list(map(float, texts(page, "#table td:nth-child(4)")))
        assert shown == approx([earned(state, step, mode) for state in range(3)], 1e-5)
        actions.add(texts(page, "#table td:nth-child(3)")[1])
    assert actions >= {"left", "right"}
    run = sample_runs(solution).sampled["A typical run"]
    for mode in (1, 0):
        move(page, "Step of the run", run.modes.tolist().index(mode))
        assert menu.input_value().startswith(str(mode))
    assert texts(page, "[data-formula=patrol]") == ["patrol still open"]


def test_a_cut_run_neither_meets_nor_fails_a_recurring_goal():
    solution = mdplang.loads(PUT_OFF + "measure parked: F G desk").solve()
    assert not [caption for caption in sample_runs(solution).sampled if caption.startswith("A run that")]


def test_the_terminal_shows_the_likeliest_action():
    grid = "grid 2 x 1\nmoves left, right\nstart at (0, 0)\nregion sun at (1, 0) reward 1\nhorizon 1\n"
    for limit, arrow in ((0.2, "<"), (0.8, ">")):
        spec = f"{grid}every step {{ cost burn: x }}\nrequire pale: total(burn) <= {limit}"
        caption, row = policy_arrows(solved(spec), ascii_only=True).splitlines()
        assert "likeliest action" in caption and row[0] == arrow


def test_a_page_that_keeps_few_steps_keeps_their_odds_alone(monkeypatch):
    monkeypatch.setattr(payload, "MOST_CHANGES", 20)
    solution = solved(LOW_WEAR)
    data = payload._data(solution, solution.values, sample_runs(solution), None, 1)["policy"]
    assert set(data["plans"][0]["draws"][0].tolist()) == set(data["steps"]) == {0, 2, 4, 6}


def test_an_impossible_patrol_is_explained(tmp_path):
    solution = solved("var lit: bool = true\naction go { lit = false }\nrequire glow: G F lit")
    solution.report(tmp_path / "report.html")
    assert 'class="warning bad obstacle"' in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_sweep_plots_an_average(tmp_path):
    rows = [result_json(solved(SERVICE)) | {"params": {"n": n}} for n in (1, 2)]
    write_sweep_report(rows, ["n"], "", tmp_path / "sweep.html")
    assert "<h3>Average of rested</h3>" in (tmp_path / "sweep.html").read_text(encoding="utf-8")
