"""Finds a table's rows by their keys."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mdplang.language.data.numerals import Ints, has_only_numbers, numbered, ranked, read_numbers
from mdplang.language.data.sheets import END, Sheet, folded, quoted


@dataclass(frozen=True, eq=False)
class Key:
    """A key column. A *code* is a position among its different values: rising numbers, or texts as they come."""

    sheet: Sheet
    column: int
    codes: Ints  # of each row
    count: int
    numerators: Ints | None = None  # of each code, if the values are numbers
    denominator: int = 1
    texts: str = ""  # of each code otherwise, with `END` between them

    @staticmethod
    def read(sheet: Sheet, column: int) -> Key:
        if has_only_numbers(sheet.columns[column]) and (found := read_numbers(sheet, column).over_common_denominator()):
            numerators, codes = ranked(found[0])
            return Key(sheet, column, codes, len(numerators), numerators, found[1])
        texts, codes = numbered(sheet.cells(column))
        if "" in texts:
            row = int(np.argmax(codes == texts.index("")))
            hint = "give every row its keys, and remove any row that is not data"
            raise sheet.fault(f"the key in {sheet.label(column)} is empty", [row], hint)
        return Key(sheet, column, codes, len(texts), texts=END.join(texts))

    def spellings(self, text: str) -> dict[str, int]:
        """The keys that differ from this at most in letter case and spacing, each with its code."""
        texts, codes, hashes = self._by_hash
        form = folded(text)
        near = range(hashes.searchsorted(hash(form)), hashes.searchsorted(hash(form), "right"))
        return {texts[at]: int(codes[at]) for at in near if folded(texts[at]) == form}

    def in_file_order(self) -> list[str] | list[Fraction]:
        if self.numerators is None:
            return self.texts.split(END)
        return [Fraction(int(self.numerators[code]), self.denominator) for code in dict.fromkeys(self.codes.tolist())]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    @cached_property
    def _by_hash(self) -> tuple[NDArray[np.object_], Ints, Ints]:
        """Texts and codes, sorted by the hash of their folded form. A dictionary takes far more time and room."""
        joined, codes = self.texts, np.arange(self.count)
        if self.numerators is not None:
            code_of = dict(zip(self.sheet.cells(self.column), self.codes.tolist(), strict=True))
            joined, codes = END.join(code_of), np.array(list(code_of.values()))
        hashes = np.fromiter(map(hash, folded(joined).split(END)), np.int64, len(codes))
        order = np.argsort(hashes)
        return np.array(joined.split(END), object)[order], codes[order], hashes[order]


@dataclass(frozen=True, eq=False)
class Index:
    """Sorts the rows by their keys, one key at a time.

    The place by the first key is its code. By each further key, it is the position in that key's `level` of
    `place * (count + 1) + code`. That cannot overflow, and is in no level if the place or the code is -1.
    """

    keys: list[Key]
    levels: list[Ints]  # rising
    order: Ints  # the row in each place

    @staticmethod
    def of(sheet: Sheet, columns: list[int]) -> Index:
        keys, levels = [Key.read(sheet, column) for column in columns], []
        places = keys[0].codes
        for key in keys[1:]:
            level, places = ranked(places * (key.count + 1) + key.codes)
            levels.append(level)
        rows = np.arange(sheet.row_count)
        order = np.full(places.max() + 1, sheet.row_count)
        np.minimum.at(order, places, rows)
        if len(order) < len(rows):
            again = int(np.argmax(order[places] < rows))
            shown = ", ".join(quoted(sheet.cells(column)[again]) for column in columns)
            hint = "keep one row for each key; if more columns tell the rows apart, name them all after `by`"
            raise sheet.fault(f"the key {shown} is repeated", [int(order[places[again]]), again], hint)
        return Index(keys, levels, order)
