"""The report of one solution: did it work, what does the policy do, why, and how sure are we."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

from markupsafe import Markup

from mdplang import digits
from mdplang.answer import Figure, Score, Status
from mdplang.diagnostics import Span
from mdplang.report.diagrams import model_diagrams
from mdplang.report.influence import influence_diagram
from mdplang.report.maps import values_of
from mdplang.report.page import render
from mdplang.report.payload import make_payload
from mdplang.report.plots import Band, Plot, Series, line_plot
from mdplang.report.samples import sample_runs
from mdplang.solved import BaseSolution
from mdplang.storage import PathLike, write_text
from mdplang.version import __version__

_SCRIPTS = ("dom", "data", "view", "layers", "controls", "places", "paint", "board", "lines")
_SCRIPTS_OF_DETAILS = ("inspector", "neighbourhood", "table", "timeline", "player", "start")

_MOST_CHARACTERS = 60_000  # over all the files, since a drawn map can be as large as the rest of the page


def write_report(solution: BaseSolution, path: PathLike) -> None:
    """One HTML file that opens offline, whatever the solution's status."""
    model, program = solution.model, solution.model.program
    values, samples = values_of(solution), sample_runs(solution)
    page = render(
        "report/page.html",
        styles=("report", "explorer"),
        scripts=(*_SCRIPTS, *_SCRIPTS_OF_DETAILS),
        title=program.title,
        spec=PurePath(model.spec).name if model.spec else "",
        version=__version__,
        solution=solution,
        program=program,
        mdp=model.mdp,
        approaches=approaches(solution),
        curves=trade_offs(solution),
        has_values=values is not None,
        samples=samples,
        payload=make_payload(solution, values, samples),
        diagrams=model_diagrams(solution),
        influence=influence_diagram(program) if program.rules and not program.grid else None,
        listing=Listing(program.sources),
    )
    write_text(path, page)


@dataclass(frozen=True)
class Approach:
    name: str
    meaning: str
    states: int
    score: Score | None
    delivered: bool = False
    absence: str = "not worked out"  # why there is no score


def approaches(solution: BaseSolution) -> list[Approach]:
    """Plain, abstracted, constrained and both, as far as the spec has an abstraction and requirements."""
    abstraction, states, status = solution.abstraction, len(solution.model.states), solution.status
    seconds = solution.seconds.get("solve", 0.0)
    own = Score(solution.value, solution.policy_bounds, solution.requirements, solution.measures, seconds=seconds)
    lifted = abstraction is not None and abstraction.lifted is not None and abstraction.lifted_value == own.value
    lifted &= status in (Status.APPROXIMATE, Status.VIOLATED)
    refined = solution.policy is not None and not lifted
    full = (own if refined else None, refined, "not refined" if lifted else status)
    plain, small = "The full model", "The small model, lifted"
    if not solution.requirements:
        if abstraction is None:
            return []
        return [
            Approach("Plain", plain, states, *full),
            Approach("Abstracted", small, abstraction.blocks, abstraction.lifted, lifted, "no policy"),
        ]
    if abstraction is None and solution.unconstrained is None:
        return []
    absence = "no best policy" if solution.explained else "needs --explain"
    rows = [
        Approach("Plain", f"{plain}, requirements ignored", states, solution.unconstrained, False, absence),
        Approach("Constrained", f"{plain}, with requirements", solution.product_states or states, *full),
    ]
    if abstraction:
        blocks, free = abstraction.blocks, abstraction.lifted_unconstrained
        rows.insert(1, Approach("Abstracted", f"{small}, requirements ignored", blocks, free, False, absence))
        rows.append(Approach("Both", f"{small}, with requirements", blocks, abstraction.lifted, lifted, "no policy"))
    return rows


def trade_offs(solution: BaseSolution) -> list[tuple[Figure, Plot]]:
    return [(figure, _trade_off(figure)) for figure in solution.requirements.values() if len(figure.curve) > 1]


def _trade_off(figure: Figure) -> Plot:
    """Thresholds that are all near 1 would share one spot on the axis, so their complements are drawn."""
    flipped = figure.kind == "probability" and all(1 - point.threshold < digits.NEAR_ONE for point in figure.curve)

    def across(threshold: float) -> float:
        return 1 - threshold if flipped else threshold

    points = sorted((across(point.threshold), point.value) for point in figure.curve)
    labels = {across(point.threshold): digits.value(point.value, point.bounds) for point in figure.curve}
    asked = None if figure.threshold is None else (across(figure.threshold), "asked for")
    bands = []
    if figure.best is not None and figure.relation in (">=", "<="):
        low, high = sorted(map(across, (figure.best, math.inf if figure.relation == ">=" else -math.inf)))
        bands.append(Band(low, high, "infeasible"))
    title = f"{'1 - ' * flipped}threshold of {figure.name}"
    return line_plot(title, "best value", [Series("", points, labels=labels)], bands=bands, marker=asked)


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
