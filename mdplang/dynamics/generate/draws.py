"""Source for a draw: check its parameters, leave them in memory, and pause."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

from mdplang.dynamics import memory
from mdplang.dynamics.functions import rebalance
from mdplang.dynamics.generate.arithmetic import amount_of, binary, convert, refuse_if_exact, whole_number
from mdplang.dynamics.generate.flow import Branch, Pause
from mdplang.dynamics.generate.writer import Operand, Site, Writer, truth
from mdplang.dynamics.memory import DRAWN, LEAST, MOST, PARAMETER, RATIONAL_CELLS, STATE, cell
from mdplang.language.numbers import OVERSHOOT, SLACK, is_rounding, nearest_float, show

LARGEST_COUNT = 10**8  # up to which a sum that misses its total is off by more than may be made up

KINDS = {
    "binomial": memory.BINOMIAL, "poisson": memory.POISSON, "geometric": memory.GEOMETRIC,
    "negative_binomial": memory.NEGATIVE_BINOMIAL, "normal": memory.NORMAL, "lognormal": memory.LOGNORMAL,
    "gamma": memory.GAMMA, "weibull": memory.WEIBULL, "beta": memory.BETA,
}  # fmt: skip


def sample(writer: Writer, distribution: str, parameters: Sequence[Operand]) -> Operand:
    if distribution == "chance":
        return truth(f"({pick(writer, [parameters[0], None])} == 0)")
    if distribution == "uniform":
        least, most = (writer.simple(whole_number(writer, end, "an end of `uniform`")) for end in parameters)
        if least.high > most.low:
            hint = "put the smaller end first"
            writer.refuse(f"{least} > {most}", "uniform({}, {}) has no values".format, hint, least, most)
        # Written only for its checks: the number of values must not overflow.
        binary(writer, "+", binary(writer, "-", most, least), Operand("1", "int", 1, 1))
        return _count(writer, memory.UNIFORM, least, most)
    kind = KINDS[distribution]
    if kind not in (memory.BINOMIAL, memory.GEOMETRIC):
        refuse_if_exact(writer, "rounded" if kind >= memory.NORMAL else distribution)
    if kind >= memory.NORMAL:
        numbers = [amount_of(writer, each) for each in parameters[:-2]]
        least, most = (writer.simple(convert(writer, end, "int")) for end in parameters[-2:])
        return _count(writer, kind, least, most, numbers)
    most, role = parameters[-1], f"the cap of `{distribution}`"
    if kind == memory.BINOMIAL:
        most, role, parameters = parameters[0], "the number of trials", parameters[1:]
    if kind in (memory.BINOMIAL, memory.GEOMETRIC):
        success = writer.simple(convert(writer, parameters[0], "float"))
        chance, failure = _probability(writer, success), writer.keep(_complement(writer, success))
        numbers = [chance, Operand(_at_least_zero(failure), "rounded")]
    else:
        given = writer.simple(parameters[0])
        numbers = [writer.simple(amount_of(writer, each)) for each in (given, *parameters[1:-1])]
        if not numbers[0].within(0, 1e18):
            condition, hint = f"not 0 <= {numbers[0]} <= 1e18", "a mean lies between 0 and 1e18"
            writer.refuse(condition, lambda mean: f"the mean of `{distribution}` is {show(mean)}", hint, given)
    most = writer.simple(whole_number(writer, most, role))
    if most.low < 0:
        writer.refuse(f"{most} < 0", f"{role} is {{}}".format, "keep it from being negative with `max`", most)
    return _count(writer, kind, Operand("0", "int", 0, 0), most, numbers)


def pick(writer: Writer, weights: Sequence[Operand | None]) -> Operand:
    """The position of one of the weights. None takes the rest."""
    if fixed := _fixed_probabilities(writer, weights):
        site = Site(memory.LISTED, writer.span, [], [], writer.reserve("rounded", fixed))
        return _pause(writer, site, 0, len(weights) - 1)

    exact = [weight and writer.simple(convert(writer, weight, "float")) for weight in weights]
    total = reduce(lambda a, b: writer.short(binary(writer, "+", a, b)), filter(None, exact))
    checked = {weight: _probability(writer, weight) for weight in dict.fromkeys(filter(None, exact))}
    cells, has_rest = writer.reserve("rounded", [0] * len(weights)), None in weights
    total = writer.simple(total)
    # Without `else`, what is left over needs no digits of its own, which compiled code could seldom give it.
    if has_rest:
        rest = writer.keep(_complement(writer, total))
    else:
        rest = writer.keep(Operand(f"reals[{memory.ONE}] - {amount_of(writer, total)}", "rounded"))
    for position, weight in zip(cells, exact, strict=True):
        writer.write(f"reals[{position}] = {checked[weight] if weight else _at_least_zero(rest)}")
    if len(weights) > 1 + has_rest or not has_rest:
        with writer.inside() as nodes:
            writer.refuse(
                f"abs({rest}) > {float(SLACK)}",
                lambda value: f"the probabilities add up to {show(value)}, not 1",
                "lower one of them" if has_rest else "make them add up to 1, or give the last one as `else`",
                total,
            )
            writer.write(f"rebalance(reals, {cells.start}, {len(cells)}, -{rest})")
        writer.write(Branch(f"{rest} < 0" if has_rest else f"{rest} != 0", nodes))
    return _pause(writer, Site(memory.LISTED, writer.span, [], list(cells), cells), 0, len(weights) - 1)


def pick_by_counts(writer: Writer, counts: Sequence[Operand], total: Operand) -> Operand:
    """The position of one of them. Each quotient of two floats that are whole is rounded only once."""
    added = writer.simple(
        reduce(lambda a, b: writer.short(binary(writer, "+", a, b)), counts, Operand("0", "int", 0, 0))
    )
    writer.refuse(f"{total} == 0", "division by zero", "guard it with `if` or `when`")
    writer.refuse(
        f"{added} != {total}",
        lambda top, bottom: f"the probabilities add up to {show(Fraction(top, bottom))}, not 1",
        "make them add up to 1, or give the last one as `else`",
        added,
        total,
    )
    cells = writer.reserve("rounded", [0] * len(counts))
    writer.write(
        *(f"reals[{at}] = float(int({each})) / float(int({total}))" for at, each in zip(cells, counts, strict=True))
    )
    return _pause(writer, Site(memory.LISTED, writer.span, [], list(cells), cells), 0, len(counts) - 1)


def _fixed_probabilities(writer: Writer, weights: Sequence[Operand | None]) -> list[Fraction] | None:
    """Worked out beforehand, if the weights are constants and make a distribution."""
    given = [weight for weight in weights if weight]
    if not all(weight.low == weight.high and weight.within(0, 1) for weight in given):
        return None
    errors = [float(writer.rounded_constants.get(weight.error, 0)) if weight else 0.0 for weight in weights]
    fixed = [Fraction(weight.low if weight else 0) for weight in weights]
    fixed = [each * (not is_rounding(nearest_float(each), error)) for each, error in zip(fixed, errors, strict=True)]
    rest = 1 - sum(fixed, Fraction(0))
    if None in weights and rest > 0 and not is_rounding(nearest_float(rest), sum(errors)):
        fixed[weights.index(None)] = rest
    elif abs(rest) > SLACK:
        return None
    elif rest:
        rebalance(fixed, 0, len(fixed), -rest)
    return fixed


def _complement(writer: Writer, term: Operand) -> Operand:
    return amount_of(writer, binary(writer, "-", Operand("whole(1)", "float"), term))


def _at_least_zero(term: Operand) -> str:
    return f"(0 * {term} if {term} < 0 else {term})"


def _probability(writer: Writer, exact: Operand) -> Operand:
    term = writer.simple(amount_of(writer, exact))
    if term.within(0, 1):
        return term
    writer.refuse(
        f"not {-float(OVERSHOOT)} <= {term} <= {float(1 + OVERSHOOT)}",
        lambda value: f"{show(value)} is not a probability",
        "a probability lies in [0, 1]",
        exact,
    )
    return writer.keep(Operand(f"reals[{memory.ONE}] if {term} > 1 else {_at_least_zero(term)}", "rounded"))


def _count(writer: Writer, kind: int, least: Operand, most: Operand, parameters: Sequence[Operand] = ()) -> Operand:
    cells = range(PARAMETER, PARAMETER + len(parameters))
    writer.write(*(f"reals[{position}] = {each}" for position, each in zip(cells, parameters, strict=True)))
    writer.write(f"ints[{LEAST}] = {least}", f"ints[{MOST}] = {most}")
    site = Site(kind, writer.span, [LEAST, MOST], list(cells))
    return _pause(writer, site, least.low, max(least.low, most.high))


def _pause(writer: Writer, site: Site, low: int, high: int) -> Operand:
    site.int_cells += [*range(STATE, STATE + writer.slot_count), *writer.assigned_by]
    for variable, holding in writer.changed.items():
        if holding.type == "float":
            site.real_cells += [writer.fractional[slot] + n for slot in variable.slots for n in range(RATIONAL_CELLS)]
    writer.write(Pause(len(writer.sites)))
    writer.sites.append(site)
    return writer.keep(Operand(cell("int", DRAWN), "int", low, high))
