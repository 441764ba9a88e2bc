"""How a model and a solution show themselves in Jupyter: a card with no script, so that it survives export."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mdplang.answer import Answer
from mdplang.report import verdict
from mdplang.report.page import fragment
from mdplang.report.thumbnails import map_picture, thumbnail

if TYPE_CHECKING:
    from mdplang.api import Model, Solution


def notebook_html(subject: Model | Solution) -> str:
    """Showing a model neither solves it nor enumerates its states."""
    if isinstance(subject, Answer):
        solution, model, picture = subject, subject.model, thumbnail(subject)
    else:
        solution, model, picture = None, subject, map_picture(subject.program) if subject.program.grid else ""
    states = len(model.states) if "built" in vars(model) else None
    context = {"solution": solution, "program": model.program, "states": states, "picture": picture}
    return str(fragment("notebook.html", verdict=verdict, **context))
