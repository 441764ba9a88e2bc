"""Resolving and typing work on the tree as it was written, and a fault in one line spoils no other."""

from pathlib import Path

import pytest

from mdplang.language.files import Files
from mdplang.language.reading import analyse
from mdplang.language.resolve.symbols import BuiltIn, Local
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import gather
from mdplang.language.text.source import Source

SPEC = """type machine = {lathe, press}
param n = 10 ** 15
var load[machine, 1..n]: 0..3 = 0
let busy(n) = load[lathe, n] > 0
action fix(chosen[machine]: bool) when any(chosen[n] for n in machine) takes n {
  for m in machine {
    let n = n + 1
    load[m, n] = time
  }
}
measure job: F busy(n)
terminal when met(job)
policy all: if busy(1) then fix([true, true]) else fix(false)
"""
FAULTS = [
    "reward 1 +", "reward (1", "reward ]", "var broken[: bool = false", "action a { n = = 2 }", 'title "open',
    "action a {\n  if { }\n}", "action a {", "reward missing", "reward missing(1)", "reward true + lathe",
    "param n = 2", "let circle = circle", 'import "nowhere.mdp"', "policy p: missing(f(1 for i in 1..2))",
    "reward do(missing(1))", "var v: missing = 0", "reward \u00a7",
]  # fmt: skip


def analysed(text):
    module = gather(Source("spec", text, Path()), Files({}))
    return module, analyse(module)


def nodes(typed, kind, text=SPEC):
    """Those that stand in the sound part, in the order written."""
    found = (each for line in typed.resolved.symbols.statements for each in s.walk(line) if isinstance(each, kind))
    begins = text.index(SPEC)
    return sorted((e for e in found if 0 <= e.extent.start - begins < len(SPEC)), key=lambda each: each.extent.start)


def defining_line(definition):
    return definition if isinstance(definition, BuiltIn) else getattr(definition, "name", definition).span.line


def meanings(text):
    """Of each name in the sound part: its type, and where in that part it is defined."""
    _, typed = analysed(text)
    above, found = text[: text.index(SPEC)].count("\n"), []
    for name in nodes(typed, s.Name, text):
        line = defining_line(definition) if (definition := typed.resolved.definitions.get(name)) else None
        kind = typed.types[name].kind if name in typed.types else None
        found.append((name.name, kind, line - above if isinstance(line, int) else line))
    return found


def test_every_name_has_its_definition():
    lines = {}
    for name, _, line in meanings(SPEC):
        lines.setdefault(name, []).append(line)
    assert lines.pop("n") == [2, 2, 4, 4, 5, 5, 2, 7, 2, 7, 2]
    assert {name: set(each) for name, each in lines.items()} == {
        "machine": {1}, "lathe": {1}, "press": {1}, "load": {3}, "busy": {4}, "fix": {5}, "chosen": {5}, "m": {6},
        "job": {11}, "all": {13}, **{word: {BuiltIn(word)} for word in ("bool", "any", "time", "met")},
    }  # fmt: skip


def test_arrays_and_loops_are_kept_however_large():
    module, typed = analysed(SPEC)
    assert (module.errors, typed.resolved.errors, typed.errors) == ({}, [], [])
    (loop,), (assignment,) = nodes(typed, s.Loop), nodes(typed, s.Assign)
    array, counter = typed.types[assignment.target], assignment.indices[0]
    assert [each.domain.text for each in (array, array.element, array.innermost)] == ["machine", "1..n", "0..3"]
    assert typed.resolved.definitions[counter] == Local(loop.clause.counter, loop.clause)
    assert (typed.types[counter].kind, typed.types[counter].domain.text) == ("member", "{lathe, press}")
    assert [typed.types[each].kind for each in nodes(typed, s.Index)] == ["number", "truth"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_elsewhere_changes_nothing(fault):
    for text in [f"{SPEC}{fault}\n"] + [f"{fault}\n{SPEC}"] * (fault != "param n = 2"):
        assert meanings(text) == meanings(SPEC), text


def test_faults_of_each_stage_are_found_together():
    module, typed = analysed(f"reward 1 +\nreward missing\nreward load\n{SPEC}")
    stages = module.errors, typed.resolved.errors, typed.errors
    assert [[each.span.line for each in errors] for errors in stages] == [[1], [2], [3]]
