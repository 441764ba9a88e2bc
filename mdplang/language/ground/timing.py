"""The criterion, the discount and the horizon, and the clock that counts towards that."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from mdplang.diagnostics import Diagnostic, SpecError, did_you_mean, fault
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ir import CRITERIA
from mdplang.language.limits import HORIZON
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.variables import Domain, Variable

CLOCK = "time"


class Timing(NamedTuple):
    discount: Fraction
    horizon: int | None
    criterion: str | None

    @property
    def is_average(self) -> bool:
        return self.criterion == "average"


def timing_of(grounder: Grounder) -> Timing:
    # In place of a faulty setting stands one that brings on no further faults.
    return Timing(
        grounder.attempt(lambda: _discount(grounder), Fraction(1)),
        grounder.attempt(lambda: _horizon(grounder), HORIZON.value),
        grounder.attempt(lambda: _criterion(grounder), "average"),
    )


def _criterion(grounder: Grounder) -> str | None:
    if not (line := grounder.settings.get("criterion")):
        return None
    if (word := line.options[0].values[0]).text not in CRITERIA:
        hint = "write `criterion average`; for a total reward, leave the line out, and set any `discount` or `horizon`"
        raise fault(f"unknown criterion `{word.text}`", word.span, did_you_mean(word.text, CRITERIA[1:]) or hint)
    for kind in ("discount", "horizon"):
        if (other := grounder.settings.get(kind)) and (kind == "horizon" or _discount(grounder) < 1):
            message = f"`criterion {word.text}` is for runs that go on at full weight, so it cannot have a {kind}"
            undo = ", or replace an imported one by `discount 1`" * (other.extent.source is not line.extent.source)
            hint = f"remove one of the two lines{undo * (kind == 'discount')}"
            first, second = sorted((line.span, other.span), key=lambda span: (span.file == line.span.file, span.line))
            raise SpecError(Diagnostic(message, second, hint, related=(first,)))
    return word.text


def _discount(grounder: Grounder) -> Fraction:
    line = grounder.settings.get("discount")
    discount = grounder.constant(line.values[0], "the discount") if line else Fraction(1)
    if line and not 0 < discount <= 1:
        message = f"a discount lies in (0, 1], but this is {show(discount)}"
        raise fault(message, line.values[0].span, "write one such as 0.95, or 1 for none")
    if line and discount != 1 and float(discount) in (0, 1):
        message = f"this discount is too close to {float(discount):g} for 64-bit floats to tell them apart"
        raise fault(message, line.values[0].span, "write one such as 0.95, or 1 for none")
    return discount


def _horizon(grounder: Grounder) -> int | None:
    if not (line := grounder.settings.get("horizon")):
        return None
    expr = line.values[0]
    HORIZON.verify(int(grounder.constant(expr, "the horizon")), "the horizon", expr.span, "use a discount instead")
    return grounder.whole(expr, "the horizon", least=1)


def clock(grounder: Grounder, needed_by: s.Name) -> Variable:
    """It joins the state when it is first needed."""

    def declare() -> Variable:
        if "horizon" not in grounder.settings:
            raise fault(
                "`time` needs a horizon", needed_by.span, "add a line such as `horizon 40`, or count in a `var`"
            )
        name = CLOCK if CLOCK not in grounder.names else f"clock:{CLOCK}"
        variable = Variable.over(name, Domain("int", 0, _horizon(grounder) or 0), span=needed_by.span)
        return grounder.place(replace(variable, role="clock"))

    return grounder.once(CLOCK, needed_by, declare)
