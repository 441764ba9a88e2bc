"""The report of one solution: did it work, what does the policy do, why, and how sure are we."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from markupsafe import Markup

from mdplang.diagnostics import Span
from mdplang.language import ir
from mdplang.report.comparisons import approaches, named_policies, trade_offs
from mdplang.report.diagrams import model_diagrams
from mdplang.report.influence import influence_diagram
from mdplang.report.maps import values_of
from mdplang.report.page import render
from mdplang.report.payload import make_payload
from mdplang.report.samples import sample_runs
from mdplang.solved import BaseSolution
from mdplang.storage import PathLike, write_text
from mdplang.version import __version__

_SCRIPTS = (
    *("dom", "data", "decisions", "induction", "view", "values", "time", "layers", "controls", "caption", "places"),
    "markers",
)
_SCRIPTS_OF_DETAILS = (
    *("legend", "paint", "board", "picture", "lines", "inspector", "neighbourhood", "search", "table", "timeline"),
    *("player", "start"),
)

_MOST_CHARACTERS = 60_000  # over all the files, since a drawn map can be as large as the rest of the page


def write_report(solution: BaseSolution, path: PathLike, index: str | None = None) -> None:
    """One HTML file that opens offline, whatever the solution's status. `index` is the address of one to link to."""
    model, program = solution.model, solution.model.program
    page = render(
        "report/page.html",
        styles=("report", "explorer"),
        scripts=(*_SCRIPTS, "diagrams", *_SCRIPTS_OF_DETAILS) if solution.is_listed else ("dom", "diagrams"),
        title=program.title,
        spec=PurePath(model.spec).name if model.spec else "",
        index=index,
        version=__version__,
        solution=solution,
        program=program,
        approaches=approaches(solution),
        policies=named_policies(solution),
        inputs=_inputs(program),
        curves=trade_offs(solution),
        influence=influence_diagram(program) if program.rules and not program.grid else None,
        listing=Listing(program.sources),
        **(_by_state(solution) if solution.is_listed else _unlisted(solution)),
    )
    write_text(path, page)


def _by_state(solution: BaseSolution) -> dict[str, Any]:
    values, samples = values_of(solution), sample_runs(solution)
    return {
        "mdp": solution.model.mdp,
        "has_values": values is not None,
        "samples": samples,
        "payload": make_payload(solution, values, samples),
        "diagrams": model_diagrams(solution),
    }


def _unlisted(solution: BaseSolution) -> dict[str, Any]:
    from mdplang.report.unlisted import decision_drawings, run_tables

    shown = {"run_tables": run_tables(solution), "diagrams": decision_drawings(solution)}
    return {"mdp": None, "samples": None, "payload": None, **shown}


def _inputs(program: ir.Program) -> list[tuple[str, int]]:
    """The name and size of each table and map."""
    specs = {Path(name).resolve() for name in program.sources}
    return [(Path(name).name, len(data)) for name, data in program.inputs.items() if Path(name).resolve() not in specs]


@dataclass(frozen=True)
class SourceFile:
    name: str
    prefix: str  # of its lines' anchors
    lines: list[Markup]
    lines_left_out: int


class Listing:
    def __init__(self, sources: Mapping[str, str]) -> None:
        self._files = {
            path: _highlighted(path, f"F{number}L" if number else "L", text, _MOST_CHARACTERS // len(sources))
            for number, (path, text) in enumerate(sources.items())
        }

    @property
    def files(self) -> list[SourceFile]:
        return list(self._files.values())

    def anchor(self, span: Span | None) -> str | None:
        if span is None or span.file not in self._files or span.line > len(self._files[span.file].lines):
            return None
        return f"{self._files[span.file].prefix}{span.line}"


def _highlighted(path: str, prefix: str, text: str, most_characters: int) -> SourceFile:
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter

    from mdplang.language.highlight import MdpLexer

    text = text.rstrip() + "\n"
    shown = text[: text.rfind("\n", 0, most_characters) + 1]
    lines = highlight(shown, MdpLexer(stripnl=False), HtmlFormatter(nowrap=True)).split("\n")[:-1]
    return SourceFile(PurePath(path).name, prefix, list(map(Markup, lines)), text.count("\n", len(shown)))
