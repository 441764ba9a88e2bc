"""Source for a draw: check its parameters, leave them in memory, and pause."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

from mdplang.dynamics import memory
from mdplang.dynamics.generate.arithmetic import binary, convert, refuse_if_exact, whole_number
from mdplang.dynamics.generate.flow import Pause
from mdplang.dynamics.generate.writer import Site, Term, Writer, cell, show_number, truth
from mdplang.dynamics.memory import DRAWN, LEAST, MOST, ONE, PARAMETER, STATE

_NEGLIGIBLE = 1e-12  # a left-over probability below this is zero
_SLACK = 1e-9  # how far from 1 the weights of a draw may add up to


def sample(writer: Writer, distribution: str, parameters: Sequence[Term]) -> Term:
    if distribution == "chance":
        return truth(f"({pick(writer, [parameters[0], None])} == 0)")
    if distribution == "uniform":
        least, most = (writer.simple(whole_number(writer, end, "an end of `uniform`")) for end in parameters)
        if least.high > most.low:
            hint = "put the smaller end first"
            writer.refuse(f"{least} > {most}", "uniform({}, {}) has no values".format, hint, least, most)
        binary(writer, "+", binary(writer, "-", most, least), Term("1", "int", 1, 1))  # their number must not overflow
        return _count(writer, memory.UNIFORM, least, most)
    if distribution == "binomial":
        kind, most, role = memory.BINOMIAL, parameters[0], "the number of trials"
        parameter = _probability(writer, parameters[1])
    else:
        refuse_if_exact(writer, distribution)
        kind, most, role = memory.POISSON, parameters[1], "the cap of `poisson`"
        parameter = writer.simple(convert(writer, parameters[0], "float"))
        if not parameter.within(0, 1e18):
            condition, hint = f"not 0 <= {parameter} <= 1e18", "a mean lies between 0 and 1e18"
            writer.refuse(condition, lambda mean: f"the mean of `poisson` is {show_number(mean)}", hint, parameter)
    most = writer.simple(whole_number(writer, most, role))
    if most.low < 0:
        writer.refuse(f"{most} < 0", f"{role} is {{}}".format, "keep it from being negative with `max`", most)
    writer.write(f"reals[{PARAMETER}] = {parameter}")
    return _count(writer, kind, Term("0", "int", 0, 0), most)


def pick(writer: Writer, weights: Sequence[Term | None]) -> Term:
    """The position of one of the weights. None takes the rest."""
    if fixed := _fixed_probabilities(weights):
        site = Site(memory.LISTED, writer.span, [], [], writer.reserve("float", fixed))
        return _pause(writer, site, 0, len(weights) - 1)

    given = [weight and _probability(writer, weight) for weight in weights]
    total = writer.keep(reduce(lambda a, b: writer.short(binary(writer, "+", a, b)), filter(None, given)))
    has_rest = None in weights
    writer.refuse(
        f"{total} - 1 > {_SLACK}" if has_rest else f"abs({total} - 1) > {_SLACK}",
        lambda value: f"the probabilities add up to {show_number(value)}, not 1",
        "lower one of them" if has_rest else "make them add up to 1, or give the last one as `else`",
        total,
    )
    rest = None
    if has_rest:
        rest = writer.keep(Term(f"1 - {total} if 1 - {total} >= {_NEGLIGIBLE} else 0 * {total}", "float"))
        total = writer.keep(Term(f"reals[{ONE}] if {rest} > 0 else {total}", "float"))
    cells = writer.reserve("float", [0] * len(weights))
    for position, weight in zip(cells, given, strict=True):
        writer.write(f"reals[{position}] = {weight or rest} / {total}")
    return _pause(writer, Site(memory.LISTED, writer.span, [], list(cells), cells), 0, len(weights) - 1)


def _fixed_probabilities(weights: Sequence[Term | None]) -> list[Fraction] | None:
    """Worked out exactly, if the weights are constants and make a distribution."""
    given = [weight for weight in weights if weight]
    if not all(weight.low == weight.high and weight.within(0, 1) for weight in given):
        return None
    total = sum((weight.low for weight in given), Fraction(0))
    rest = 1 - total if None in weights and 1 - total >= _NEGLIGIBLE else 0
    if abs(total + rest - 1) > _SLACK:
        return None
    return [(weight.low if weight else rest) / (total + rest) for weight in weights]


def _probability(writer: Writer, term: Term) -> Term:
    """Rounding may have pushed it just outside [0, 1]."""
    term = writer.simple(convert(writer, term, "float"))
    if term.within(0, 1):
        return term
    writer.refuse(
        f"not {-_NEGLIGIBLE} <= {term} <= {1 + _NEGLIGIBLE}",
        lambda value: f"{show_number(value)} is not a probability",
        "a probability lies in [0, 1]",
        term,
    )
    return writer.keep(Term(f"0 * reals[{ONE}] if {term} < 0 else reals[{ONE}] if {term} > 1 else {term}", "float"))


def _count(writer: Writer, kind: int, least: Term, most: Term) -> Term:
    writer.write(f"ints[{LEAST}] = {least}", f"ints[{MOST}] = {most}")
    site = Site(kind, writer.span, [LEAST, MOST], [] if kind == memory.UNIFORM else [PARAMETER])
    return _pause(writer, site, least.low, max(least.low, most.high))


def _pause(writer: Writer, site: Site, low: int, high: int) -> Term:
    site.int_cells += [*range(STATE, STATE + writer.slot_count), *writer.assigned_by]
    for variable, holding in writer.changed.items():
        if holding.type == "float":
            site.real_cells += [writer.fractional[slot] for slot in variable.slots]
    writer.write(Pause(len(writer.sites)))
    writer.sites.append(site)
    return writer.keep(Term(cell("int", DRAWN), "int", low, high))
