"""Finds a table's rows by their keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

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
    texts: Sequence[str] = ()  # of each code otherwise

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
        return Key(sheet, column, codes, len(texts), texts=texts)

    def spellings(self, text: str) -> dict[str, int]:
        """The keys that differ from this at most in letter case and spacing, each with its code."""
        (texts, codes), (order, hashes), form = self._as_written, self._by_hash, folded(text)
        near = order[hashes.searchsorted(hash(form)) : hashes.searchsorted(hash(form), "right")]
        return {texts[at]: codes[at] for at in near.tolist() if folded(texts[at]) == form}

    def in_file_order(self) -> list[str] | list[Fraction]:
        if self.numerators is None:
            return list(self.texts)
        return [Fraction(int(self.numerators[code]), self.denominator) for code in dict.fromkeys(self.codes.tolist())]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    @cached_property
    def _as_written(self) -> tuple[Sequence[str], Sequence[int]]:
        """The different texts, and the code of each."""
        if self.numerators is None:
            return self.texts, range(self.count)
        code_of = dict(zip(self.sheet.cells(self.column), self.codes.tolist(), strict=True))
        return list(code_of), list(code_of.values())

    @cached_property
    def _by_hash(self) -> tuple[Ints, Ints]:
        """The texts' order by the hash of their folded form, and those hashes. A dictionary takes far more room."""
        texts = self._as_written[0]
        forms = folded(joined := END.join(texts))
        hashes = np.fromiter(map(hash, texts if forms == joined else forms.split(END)), np.int64, len(texts))
        order = np.argsort(hashes)
        return order, hashes[order]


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
