"""The title, the discount, the horizon and the abstraction."""

from __future__ import annotations

from fractions import Fraction
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from mdplang.diagnostics import did_you_mean, fault
from mdplang.language import ir
from mdplang.language.check.terms import LARGEST_FLOAT
from mdplang.language.limits import HORIZON
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s

if TYPE_CHECKING:
    from mdplang.language.check.checker import Checker


class Timing(NamedTuple):
    discount: Fraction
    horizon: int | None


def title(checker: Checker) -> str:
    if line := checker.settings.get("title"):
        return checker.text(line.values[0], "the title").text or ""
    return PurePath(next(iter(checker.module.sources))).stem


def timing(checker: Checker) -> Timing:
    # In place of a faulty setting stands one that brings on no further faults.
    return Timing(
        checker.attempt(lambda: _discount(checker), Fraction(1)),
        checker.attempt(lambda: _horizon(checker), HORIZON.value),
    )


def _discount(checker: Checker) -> Fraction:
    line = checker.settings.get("discount")
    discount = checker.constant(line.values[0], "the discount") if line else Fraction(1)
    if line and not 0 < discount <= 1:
        message = f"a discount lies in (0, 1], but this is {show(discount)}"
        raise fault(message, line.values[0].span, "write one such as 0.95, or 1 for none")
    if line and discount != 1 and float(discount) in (0, 1):
        message = f"this discount is too close to {float(discount):g} for 64-bit floats to tell them apart"
        raise fault(message, line.values[0].span, "write one such as 0.95, or 1 for none")
    return discount


def _horizon(checker: Checker) -> int | None:
    if not (line := checker.settings.get("horizon")):
        return None
    expr = line.values[0]
    HORIZON.verify(int(checker.constant(expr, "the horizon")), "the horizon", expr.span, "use a discount instead")
    return checker.whole(expr, "the horizon", least=1)


def minimize(checker: Checker, line: s.Setting) -> ir.Abstraction:
    within = checker.constant(line.options[0].values[0], "the margin") if line.options else Fraction(0)
    if not 0 <= within <= LARGEST_FLOAT:
        raise fault(f"the margin cannot be {show(within)}", line.options[0].span, "write one such as 0.05")
    return ir.Abstraction("minimize", within=within, span=line.span)


def clusters(checker: Checker, line: s.Setting) -> ir.Abstraction:
    count = checker.whole(line.values[0], "the number of clusters", least=1)
    options = {option.key: option.values[0] for option in line.options}
    method = options["by"].text if "by" in options else "fluid"
    if method not in ("fluid", "distance"):
        hint = did_you_mean(method, ["fluid", "distance"]) or "write `by fluid` or `by distance`"
        raise fault(f"unknown way to cluster: `{method}`", options["by"].span, hint)
    seed = checker.whole(options["seed"], "the seed", least=0) if "seed" in options else 0
    return ir.Abstraction("fluid" if method == "fluid" else "distance", count, seed, span=line.span)
