"""Every example in the manual runs, and prints what the manual shows.

An `mdp` or `prism` block whose first line is a comment with a file name is saved there. In a `console` block, a
command exits 0 unless its comment says otherwise, and each line beneath it begins a line of the output.
"""

import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import pytest

import mdplang
from mdplang.limits import Limit
from tests.cli.running import ROOT
from tests.cli.running import mdplang as command
from tests.cli.workspace import save, scratch  # noqa: F401

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(mdp|console|python|prism)\n(.*?)^```", re.M | re.S)
WITH_EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))]


def run_spec(text):
    if named := re.match(r"# (\S+\.mdp)\n", text):
        save(named[1], text)
    else:
        assert command("test", save("unnamed.mdp", text)).code == 0


def run_commands(text):
    for line, *shown in map(str.splitlines, text.split("$ mdplang ")[1:]):
        run = command(*shlex.split(line, comments=True))
        assert run.code == int("# exits 1" in line), run.out + run.err
        for wanted in shown:
            assert any(each.startswith(wanted) for each in run.out.splitlines()), f"{wanted}\nis not in\n{run.out}"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page):
    shutil.copytree(ROOT / "specs", "specs")
    names = {}
    runners = {"mdp": run_spec, "console": run_commands, "python": lambda text: exec(text, names)}
    runners["prism"] = lambda text: save(text.split()[1], text)
    for kind, text in BLOCK.findall(page.read_text("utf-8")):
        runners[kind](text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_readme_shows_the_spec_that_it_compiles():
    shown = BLOCK.search((ROOT / "README.md").read_text("utf-8"))[2]
    assert Path(ROOT, "specs", "rocks.mdp").read_text("utf-8").startswith(shown)


def test_the_table_of_limits_is_complete_and_current():
    names = [module.name for module in walk_packages(mdplang.__path__, "mdplang.") if "__main__" not in module.name]
    limits = {each for name in names for each in vars(import_module(name)).values() if isinstance(each, Limit)}
    stated = re.findall(r"^\| `(\w+)` \| ([\d,]+) \|", (ROOT / "docs" / "guarantees.md").read_text("utf-8"), re.M)
    assert set(stated) == {(limit.name.upper(), f"{limit.default:,}") for limit in limits}
