"""An answer together with its model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mdplang.answer import Answer, StateValues
from mdplang.api.result import result_json
from mdplang.diagnostics import fault
from mdplang.mdp import Floats
from mdplang.storage import PathLike

if TYPE_CHECKING:
    from mdplang.api.model import Model


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Answer):
    model: Model
    _state_values: Callable[[], StateValues]

    @staticmethod
    def of(model: Model, answer: Answer, state_values: Callable[[], StateValues]) -> Solution:
        parts = {field.name: getattr(answer, field.name) for field in fields(answer)}
        parts["seconds"] = {"build": model.build_seconds, **answer.seconds}
        return Solution(**parts, model=model, _state_values=state_values)

    def __repr__(self) -> str:
        return f"Solution({self.status}, value={self.value}, bounds={self.bounds})"

    def _repr_html_(self) -> str:
        from mdplang.report import notebook_html

        return notebook_html(self)

    @cached_property
    def values(self) -> Floats:
        """(S,) the optimum at step 0, requirements aside. It is -inf where no run is sure to end, inf if unbounded."""
        return self._state_values().first

    @cached_property
    def q(self) -> Floats:
        """(S, A) the same after a first action. It is -inf for an unavailable action, and 0 in a terminal state."""
        mdp = self.model.mdp
        q = np.zeros((mdp.state_count, len(mdp.action_names)))
        q[~mdp.terminal] = -np.inf
        q[mdp.owners, mdp.actions] = np.fmax(mdp.rewards + mdp.transitions @ self._state_values().second, -np.inf)
        return q

    def to_json(self) -> dict[str, Any]:
        """What `result.json` holds."""
        return result_json(self, self.model.spec, self.model.mdp.state_count)

    def report(self, path: PathLike) -> None:
        """Write the report, as one HTML file that opens offline."""
        from mdplang.report import write_report

        write_report(self, path)

    def save_abstraction(self, path: PathLike) -> None:
        """Write an `abstract.npz`: the small model, and the block of each state."""
        from mdplang.interop.archive import save_abstraction

        if self.abstraction is None:
            raise fault("this spec has no abstraction to save", hint="add a `clusters` or `minimize` line")
        save_abstraction(path, self.abstraction.mdp, self.abstraction.block_of_state)
