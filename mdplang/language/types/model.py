"""Types. They are gradual: what depends on a function's arguments or on data is unknown until it is grounded."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from mdplang.diagnostics import SpecError, fault
from mdplang.language.text import syntax as s

DESCRIPTIONS = {
    "truth": "a truth value", "number": "a number", "member": "a member of an enumeration", "cell": "a cell",
    "array": "a list", "table": "a table", "formula": "a temporal formula", "unknown": "a value",
}  # fmt: skip
WANTED = DESCRIPTIONS | {"truth": "true or false"}

# A truth value counts as 0 or 1, a formula may stand where a truth value can, and a list of two may be a cell.
_ALSO_FITS = {("truth", "number"), ("formula", "truth"), ("formula", "number"), ("array", "cell")}


@dataclass(frozen=True)
class Type:
    kind: str  # a key of DESCRIPTIONS
    element: Type | None = None  # of an array
    domain: s.Domain | None = None  # where it is declared: an array's indices, or else the values

    def fits(self, kind: str) -> bool:
        return kind in (self.kind, "unknown") or self.kind == "unknown" or (self.kind, kind) in _ALSO_FITS

    @property
    def innermost(self) -> Type:
        return self.element.innermost if self.element else self


TRUTH, NUMBER, MEMBER, CELL, FORMULA, UNKNOWN = map(Type, ("truth", "number", "member", "cell", "formula", "unknown"))


def common(types: Iterable[Type]) -> Type:
    """Of a value that may be any one of these."""
    distinct = list(dict.fromkeys(types))
    kinds = {each.kind for each in distinct}
    if len(distinct) == 1:
        return distinct[0]
    if kinds == {"array"}:
        return Type("array", common(each.element or UNKNOWN for each in distinct))
    return Type(kinds.pop()) if len(kinds) == 1 else UNKNOWN


def mismatch(kind: str, found: str, expr: s.Node, wanted: str) -> SpecError:
    """`found` describes what the expression is, which is of this kind."""
    text = expr.text if len(expr.text) <= 40 else f"{expr.text[:37]}..."
    hints = {
        "array": f"pick one element, as in `{text}[i]`",
        "table": f"give its keys, as in `{text}[key]`",
        "member": "text and members of enumerations can only be compared, with `==`, `!=` or `in`",
        "cell": f"compare it with another cell, or read `column({text})` and `row({text})`",
    }
    hint = hints.get(kind, f"give {wanted}")
    if kind == "number" and wanted.startswith(WANTED["truth"]):
        hint = f"a number is never a truth value; compare it, as in `{text} > 0`"
    return fault(f"expected {wanted}, but `{text}` is {found}", expr.span, hint)
