"""`minimize` and `distance`: which states behave alike, and how differently the others do."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mdplang import digits
from mdplang.abstraction import Quotient
from mdplang.cli import options
from mdplang.cli.output import Exit, counted, print_result, say, table, tell
from mdplang.diagnostics import fault
from mdplang.results import Result

if TYPE_CHECKING:
    from mdplang.abstraction.metric.search import Coupling
    from mdplang.api import Model
    from mdplang.engines.blocks import SymbolicQuotient
    from mdplang.mdp import Mdp

MEMBERS_SHOWN = 4
LARGEST_LISTING = 10_000  # states
MOST_FORMULAS = 1_000

ROWS_SHOWN = 20


def declare_minimize(parser: ArgumentParser) -> None:
    options.add(parser, "spec", *options.MODEL, "--engine")
    help = "also merge states whose rewards and probabilities differ by at most this much"
    parser.add_argument("--within", type=options.ratio, default=0, metavar="E", help=help)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the quotient's arrays as an .npz file")
    parser.add_argument("--all", action="store_true", help="list every class and member, however many")


def run_minimize(arguments: Namespace) -> Exit:
    options.verify_output(arguments.output, "the quotient", ".npz")
    model = options.load_model(arguments)
    quotient = model.minimize(float(arguments.within), engine=arguments.engine)
    blocks = quotient.mdp.state_count
    rows = blocks if arguments.all else min(blocks, ROWS_SHOWN)
    states: int | None
    if isinstance(quotient, Quotient):
        states, block_of_state = len(model.states), quotient.block_of_state
        is_short = states <= LARGEST_LISTING
        lines = _class_rows(model, quotient, rows, states if arguments.all else MEMBERS_SHOWN)
    else:
        states, block_of_state = sum(quotient.sizes or ()) or None, np.zeros(0, np.int32)
        is_short = blocks <= MOST_FORMULAS
        lines = _formula_rows(quotient, rows)
    if arguments.output:
        from mdplang.interop.archive import save_abstraction

        save_abstraction(arguments.output, quotient.mdp, block_of_state, model.program.criterion)
    if arguments.json:
        listing: Result = {"classes": None, "quotient": None}
        if arguments.all or is_short:
            listing |= _classes(model, quotient) | {"quotient": list(_choices(quotient.mdp))}
        print_result(arguments, {"states": states, "blocks": blocks, "exact": quotient.exact, **listing})
        return Exit.OK
    say((f"{counted(states, 'state')} in " if states else "") + counted(blocks, "block"))
    say(table(list(lines)))
    if blocks > rows:
        say(f"  and {counted(blocks - rows, 'more block')}; --all lists them")
    if arguments.output:
        say(f"wrote {arguments.output}")
    return Exit.OK


def _classes(model: Model, quotient: Quotient | SymbolicQuotient) -> Result:
    if isinstance(quotient, Quotient):
        return {"classes": [[written(model, state) for state in members] for members in quotient.classes()]}
    return {"formulas": list(map(quotient.formula, range(quotient.mdp.state_count))), "sizes": quotient.sizes}


def _formula_rows(quotient: SymbolicQuotient, blocks: int) -> Iterator[list[str]]:
    for block in range(blocks):
        formula = quotient.formula(block) or f"no short formula; it holds {quotient.representatives.show(block)}"
        yield [str(block), counted(quotient.sizes[block], "state") if quotient.sizes else "", formula]


def _class_rows(model: Model, quotient: Quotient, blocks: int, members: int) -> Iterator[list[str]]:
    for block, states in enumerate(quotient.classes()[:blocks]):
        names = [written(model, state) for state in states[:members]] + ["..."] * (len(states) > members)
        yield [str(block), counted(len(states), "state"), "  ".join(names)]


def _choices(mdp: Mdp) -> Iterator[Result]:
    for choice, block in enumerate(mdp.owners.tolist()):
        outcomes = mdp.outcomes_of(choice)
        yield {
            "block": block,
            "action": mdp.action_names[mdp.actions[choice]],
            "reward": float(mdp.rewards[choice]),
            "successors": mdp.successors[outcomes].tolist(),
            "probabilities": mdp.probabilities[outcomes].tolist(),
        }


def declare_distance(parser: ArgumentParser) -> None:
    options.add(parser, "spec", *options.MODEL, "--discount")
    help = "two states, each like x=1,y=2; may be repeated (default: all pairs)"
    parser.add_argument("--pair", nargs=2, action="append", metavar="STATE", help=help)
    parser.add_argument("--exact", action="store_true", help="give each distance as a fraction")
    help = "the most that a distance may be off by (default: 1e-6, or 1e-10 where that is cheap)"
    parser.add_argument("--tolerance", type=options.positive_number, metavar="T", help=help)
    help = "take this distance as known, and search no further there; may be repeated"
    parser.add_argument("--estimate", nargs=3, action="append", default=[], metavar=("STATE", "STATE", "D"), help=help)
    parser.add_argument(
        "--against", type=Path, metavar="SPEC", help="take the second state of each pair from this spec"
    )
    parser.add_argument("--trace", action="store_true", help="show each coupling as it is chosen, on standard error")


def run_distance(arguments: Namespace) -> Exit:
    left = right = options.load_model(arguments)
    measure: Callable[..., Any] = left.distances
    if arguments.against:
        from mdplang.diff.comparison import distances_across

        right = options.load_model(arguments, arguments.against)
        measure = partial(distances_across, left, right)
    shift = 0 if right is left else len(left.states)

    def pair(first: str, second: str) -> tuple[int, int]:
        return left.states.parse(first), shift + right.states.parse(second)

    @cache
    def name(state: int) -> str:
        return written(left, state) if state < shift else written(right, state - shift)

    sys.set_int_max_str_digits(0)  # exact distances can have thousands of digits
    found = measure(
        arguments.pair and [pair(*texts) for texts in arguments.pair],
        arguments.discount,
        exact=arguments.exact,
        tolerance=arguments.tolerance,
        estimates={pair(first, second): _estimate(amount) for first, second, amount in arguments.estimate},
        trace=partial(_tell_coupling, name) if arguments.trace else None,
    )
    pairs = zip(found.pairs.tolist(), found.values.tolist(), strict=True)
    entries = [{"left": name(first), "right": name(second), "distance": value} for (first, second), value in pairs]
    for entry, exact in zip(entries, found.exact or (), strict=False):
        entry["exact"] = f"{exact.numerator}/{exact.denominator}"
    if arguments.json:
        facts = {"discount": found.discount, "error": found.error, "explored": found.explored}
        print_result(arguments, {**facts, "distances": entries})
        return Exit.OK
    accuracy = "exact" if arguments.exact else f"to within {digits.at_most(found.error, 1)}"
    say(f"{counted(len(entries), 'distance')} at discount {found.discount:.15g}, {accuracy}")
    rows = [
        [each["left"], each["right"], digits.decimals(each["distance"], found.error), each.get("exact", "")]
        for each in entries
    ]
    say(table(rows))
    return Exit.OK


def _tell_coupling(name: Callable[[int], str], coupling: Coupling) -> None:
    pair = f"({name(coupling.left)}) ~ ({name(coupling.right)})"
    tell(f"round {coupling.round}: {pair}, now at {digits.number(coupling.distance)}, under {coupling.action}")
    for left, right, mass in coupling.moves:
        tell(f"  {mass if isinstance(mass, Fraction) else digits.number(mass)!s:<10} ({name(left)}) ~ ({name(right)})")


def _estimate(text: str) -> Fraction:
    try:
        return options.ratio(text)
    except ArgumentTypeError as error:
        raise fault(str(error), hint="write it like `--estimate x=1 x=2 0.5`") from None


def written(model: Model, state: int) -> str:
    """As `--pair` takes it."""
    return model.states.show(state).replace(" = ", "=").replace(", ", ",").replace(": ", ":")
