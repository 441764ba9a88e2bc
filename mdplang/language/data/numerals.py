"""The exact numbers in a column.

A cell's *shape* is its text with every digit written as 9. A column has few shapes however long it is, so each is
parsed once, and the digits of all its cells are then read together.
"""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mdplang.diagnostics import SpecError
from mdplang.language.data.sheets import END, Sheet, quoted

Ints = NDArray[np.int64]
Use = tuple[str, bool]  # a point or a comma, and whether it is a decimal mark or else groups thousands

_TO_SHAPE = bytes.maketrans(b"012345678", b"9" * 9)
_NUMERAL = re.compile(
    r"(?P<sign>[-+\u2212]?)(?:(?P<before>[$€£¥])\s?(?P<later_sign>[-\u2212]?))?(?=[.,]?9)"
    r"(?P<whole>9{1,3}(?P<group>[.,'\u2019\s])999(?:(?P=group)999)*(?!\s?/|[eE])|9*)"
    r"(?:(?P<mark>[.,])(?P<part>9*))?"
    r"(?:[eE](?P<exponent>[-+]?9{1,3})|(?(mark)(?!))\s?/\s?(?P<divisor>9+))?\s?(?P<after>[%$€£¥]?)"
)
_LONGEST = 400  # characters of a number
_WORD = 19  # digits that an unsigned 64-bit integer always holds
_LARGEST = 9e18


@dataclass(frozen=True, eq=False)
class Numbers:
    """Each is `digits * factors[kinds]`. A number with too many digits is a factor by itself."""

    digits: Ints
    kinds: Ints
    factors: list[Fraction]

    @staticmethod
    def joined(parts: Sequence[Numbers]) -> Numbers:
        factors = [factor for part in parts for factor in part.factors]
        _, kind_of = numbered([factor.as_integer_ratio() for factor in factors])  # a fraction is slow to hash
        different = dict(zip(kind_of.tolist(), factors, strict=True))
        firsts = accumulate((len(part.factors) for part in parts), initial=0)
        kinds = np.concatenate([part.kinds + first for part, first in zip(parts, firsts, strict=False)])
        return Numbers(np.concatenate([part.digits for part in parts]), kind_of[kinds], list(different.values()))

    def __getitem__(self, position: int) -> Fraction:
        return int(self.digits[position]) * self.factors[self.kinds[position]]

    def taken(self, positions: NDArray[Any]) -> Numbers:
        return Numbers(self.digits[positions], self.kinds[positions], self.factors)

    def fractions(self) -> list[Fraction]:
        pairs = list(zip(self.digits.tolist(), self.kinds.tolist(), strict=True))
        values = {pair: pair[0] * self.factors[pair[1]] for pair in set(pairs)}
        return [values[pair] for pair in pairs]

    def over_common_denominator(self) -> tuple[Ints, int] | None:
        """The least one, if it and the numerators fit in 64 bits."""
        denominator = 1
        for factor in self.factors:
            if (denominator := math.lcm(denominator, factor.denominator)) > _LARGEST:
                return None
        multipliers = [int(factor * denominator) for factor in self.factors]
        if max(map(abs, multipliers)) > _LARGEST:
            return None
        by_cell = np.array(multipliers, np.int64)[self.kinds]
        if np.abs(self.digits * by_cell.astype(float)).max() > _LARGEST:
            return None
        numerators = self.digits * by_cell
        common = math.gcd(denominator, int(np.gcd.reduce(numerators))) if denominator > 1 else 1
        return numerators // common, denominator // common


class _Cells(NamedTuple):
    """Those of one shape."""

    shape: re.Match[str]
    rows: Ints
    digits: NDArray[np.uint8]  # (digits of the shape, rows)

    @property
    def has_lone_mark(self) -> bool:
        """As in 1,234 and 1.234."""
        shape = self.shape
        return not shape["mark"] and shape["group"] in (".", ",") and shape["whole"].count(shape["group"]) == 1

    @property
    def ambiguous(self) -> Ints:
        """No grouped number begins with 0."""
        return self.rows[self.digits[0] > 0] if self.has_lone_mark else self.rows[:0]


def numbered(items: Sequence[Hashable]) -> tuple[list[Any], Ints]:
    """The different items in order of appearance, and each item's position among them."""
    positions: dict[Any, int] = dict.fromkeys(items, 0)
    if len(positions) == len(items):
        return list(positions), np.arange(len(items))
    positions = dict(zip(positions, range(len(positions)), strict=True))
    return list(positions), np.fromiter(map(positions.__getitem__, items), np.int64, len(items))


def ranked(numbers: Ints) -> tuple[Ints, Ints]:
    """The different numbers, rising, and each number's position among them."""
    least = int(numbers.min())
    if int(numbers.max()) - least > 4 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    is_there = np.bincount(numbers - least) > 0
    return np.flatnonzero(is_there) + least, (np.cumsum(is_there) - 1)[numbers - least]


def has_only_numbers(column: str) -> bool:
    first = column[: _LONGEST + 1].partition(END)[0]
    return bool(_parsed(first.encode().translate(_TO_SHAPE))) and (first == column or not _by_shape(column)[1])


def read_numbers(sheet: Sheet, column: int) -> Numbers:
    groups, faulty = _by_shape(sheet.columns[column])
    if faulty:
        hint = "write a number such as 0.25, 12%, 1/3 or 1e-4; remove units, and any row that is not data"
        raise _refusal(sheet, column, min(faulty), "is not a number", hint)
    _verify_one_currency(sheet, column, groups)
    digits, exponents = np.empty(sheet.row_count, np.int64), np.empty(sheet.row_count, np.int64)
    divisors, others = np.ones(sheet.row_count, np.int64), dict[int, Fraction]()
    decimal = _lone_marks(sheet, column, groups)
    for cells in groups:
        shape, rows = cells.shape, cells.rows
        count = shape["whole"].count("9") + len(shape["part"] or "")
        exponent = np.full(len(rows), -len(shape["part"] or "") - 2 * (shape["after"] == "%"))
        if cells.has_lone_mark:
            exponent -= 3 * ((cells.digits[0] == 0) | (shape["group"] in decimal))
        if shape["exponent"]:
            exponent += _whole(cells.digits[count:]).astype(np.int64) * (-1 if "-" in shape["exponent"] else 1)
        if len(huge := rows[exponent + count > 308]):
            raise _refusal(sheet, column, huge[0], "is too large", "keep it below 1e308")
        sign = -1 if (shape["sign"] + (shape["later_sign"] or "")).strip("+") else 1
        whole = _whole(cells.digits[:count][-_WORD:])
        is_other = cells.digits[:count][:-_WORD].any(axis=0)
        if shape["divisor"]:
            if len(undefined := rows[~cells.digits[count:].any(axis=0)]):
                raise _refusal(sheet, column, undefined[0], "divides by zero", "write a number")
            is_other |= cells.digits[count:][: 1 - _WORD].any(axis=0)
            divisors[rows] = np.where(is_other, 1, _whole(cells.digits[count:][1 - _WORD :]))
        padded = np.flatnonzero(~is_other & (whole > 0)) if count > 15 else rows[:0]
        while len(padded := padded[whole[padded] % 10 == 0]):
            whole[padded] //= 10
            exponent[padded] += 1
        is_other |= whole > _LARGEST
        for at in np.flatnonzero(is_other).tolist():
            written = (cells.digits[:, at] + ord("0")).tobytes()
            divisor, power = int(written[count:]) if shape["divisor"] else 1, int(exponent[at])
            others[rows[at]] = Fraction(int(written[:count]) * 10 ** max(power, 0), divisor * 10 ** max(-power, 0))
        digits[rows] = sign * np.where(is_other, 1, whole).astype(np.int64)
        exponents[rows] = np.where(is_other | (whole == 0), 0, exponent)
    (powers, power_of), (bottoms, bottom_of) = ranked(exponents), ranked(divisors)
    pairs, kinds = ranked(bottom_of * len(powers) + power_of)
    tens = [Fraction(10) ** each for each in powers.tolist()]
    factors = [tens[pair % len(tens)] / int(bottoms[pair // len(tens)]) for pair in pairs.tolist()]
    kinds[list(others)] = len(factors) + np.arange(len(others))
    return Numbers(digits, kinds, [*factors, *others.values()])


def _parsed(shape: bytes) -> re.Match[str] | None:
    found = _NUMERAL.fullmatch(shape.decode()) if len(shape) <= _LONGEST else None
    is_sound = found and not (found["mark"] and found["mark"] == found["group"])
    return found if found and is_sound and not (found["sign"] and found["later_sign"]) else None


def _by_shape(column: str) -> tuple[list[_Cells], list[int]]:
    """The cells of each shape, in order of appearance; and some rows that hold no number, the first among them."""
    text = (column + END).encode()
    characters, shapes = np.frombuffer(text, np.uint8), np.frombuffer(text.translate(_TO_SHAPE), np.uint8)
    ends = np.flatnonzero(characters == ord(END))
    starts = np.append(0, ends[:-1] + 1)
    lengths = np.minimum(ends - starts, _LONGEST + 1).astype(np.uint16)
    groups, faulty = [], []
    for rows in np.split(np.argsort(lengths, kind="stable"), np.cumsum(np.bincount(lengths))[:-1]):
        if not len(rows):
            continue
        length = int(lengths[rows[0]]) + 1  # with its end, so that an empty cell has a shape too
        left = sliding_window_view(shapes, length)[starts[rows]].view(f"S{length}")[:, 0]
        while len(rows) and (found := _parsed(left[0])):
            is_alike = left == left[0]
            cells = sliding_window_view(characters, length)[starts[rows[is_alike]]]
            places = [at for at, character in enumerate(left[0]) if character == ord("9")]
            groups.append(_Cells(found, rows[is_alike], cells.T[places] - ord("0")))
            rows, left = rows[~is_alike], left[~is_alike]
        faulty += rows[:1].tolist()
    return sorted(groups, key=lambda cells: cells.rows[0]), faulty


def _verify_one_currency(sheet: Sheet, column: int, groups: Sequence[_Cells]) -> None:
    currencies = set[str]()
    for cells in groups:
        currencies |= {cells.shape["before"], cells.shape["after"]} - {None, "", "%"}
        if len(currencies) > 1:
            raise _refusal(sheet, column, cells.rows[0], "is in another currency", "use one throughout")


def _whole(digits: NDArray[np.uint8]) -> NDArray[np.uint64]:
    number = np.zeros(digits.shape[1], np.uint64)
    for digit in digits:
        number *= 10
        number += digit
    return number


def _uses(groups: Sequence[_Cells]) -> Iterator[Use]:
    """Those that can be read in only one way."""
    for cells in groups:
        if cells.shape["mark"]:
            yield cells.shape["mark"], True
        if cells.shape["group"] in (".", ",") and len(cells.ambiguous) < len(cells.rows):
            yield cells.shape["group"], cells.has_lone_mark


def _lone_marks(sheet: Sheet, column: int, groups: Sequence[_Cells]) -> set[str]:
    """Which of the marks in 1,234 and 1.234 are decimal. Other numbers must show it, in this column or else another."""
    decimal, firsts = set(), {cells.shape["group"]: rows[0] for cells in groups[::-1] if len(rows := cells.ambiguous)}
    for mark, row in firsts.items():
        uses, other = set(_uses(groups)), ",."[mark == ","]
        if mark == "." and sheet.delimiter == "," and not uses & {(".", False), (",", True)}:
            uses.add((".", True))
        for each in range(len(sheet.columns)):
            if not uses and each != column and has_only_numbers(sheet.columns[each]):
                uses = set(_uses(_by_shape(sheet.columns[each])[0]))
        is_decimal, is_group = (mark, True) in uses, (mark, False) in uses
        if is_decimal == is_group or (other, is_decimal) in uses:
            text = sheet.cells(column)[row]
            whole, part = text.replace(mark, ""), re.sub(r"[.,]\d{3}", r"\g<0>0", text)
            hint = f"write {quoted(whole)} if `{mark}` groups thousands, or {quoted(part)} if it is a decimal mark"
            raise _refusal(sheet, column, row, "is ambiguous", hint)
        decimal |= {mark} if is_decimal else set()
    return decimal


def _refusal(sheet: Sheet, column: int, row: Any, problem: str, hint: str) -> SpecError:
    if cell := sheet.cells(column)[row]:
        return sheet.fault(f"{quoted(cell)} in {sheet.label(column)} {problem}", [int(row)], hint)
    hint = "write a number there, 0 included, or remove the row"
    return sheet.fault(f"the cell in {sheet.label(column)} is empty, not a number", [int(row)], hint)
