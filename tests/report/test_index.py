"""The index of a folder, in a browser."""

from tests.cli.running import mdplang
from tests.cli.workspace import CORRIDOR, GAMBLE, save, scratch  # noqa: F401


def test_cards_name_the_file_at_fault_and_what_was_set(visit):
    save("common/base.mdp", "param n = 1\nrewrad 1")
    save("specs/broken.mdp", 'import "../common/base.mdp"')
    save("specs/hall.mdp", CORRIDOR)
    mdplang("compile", "specs", "-j1", "--set", "n=7")
    broken, hall = visit("build/index.html").locator(".scenario").all_inner_texts()
    assert "base.mdp, line 2" in broken
    assert "--set n=7" in hall


def test_the_filter_survives_back_and_a_report_leads_to_the_index(browser, tmp_path):
    save("specs/hall.mdp", CORRIDOR)
    save("specs/gamble.mdp", GAMBLE)
    mdplang("compile", "specs", "-j1")
    page = browser.new_page()
    page.goto((tmp_path / "build/index.html").as_uri())
    page.fill("#filter", "hall")
    page.click(".scenario:visible a")
    page.wait_for_url("**/hall/report.html*")
    page.go_back()
    page.wait_for_function("document.querySelectorAll('.scenario[hidden]').length === 1")
    assert page.input_value("#filter") == "hall"
    page.go_forward()
    page.click("text=All scenarios")
    page.wait_for_url("**/build/index.html")
    assert page.locator(".scenario:visible").count() == 2
    page.close()
