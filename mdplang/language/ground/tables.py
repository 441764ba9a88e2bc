"""Reading a data table in an expression. Its keys and numbers become arrays, so the code is the same for any size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import TypeVar

import numpy as np

from mdplang.diagnostics import Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.data.keys import Index, Key
from mdplang.language.data.numerals import Ints, Numbers, has_only_numbers, read_numbers
from mdplang.language.data.sheets import Row, Sheet, folded, listing, quoted, read_sheet
from mdplang.language.ground.grounder import Grounder, known
from mdplang.language.ground.terms import (
    Binder,
    Term,
    apply,
    choose,
    constant,
    guarded,
    is_within,
    look_up,
    search,
    table_of,
)
from mdplang.language.ground.values import Cell, Items, Scope, Symbol, Value, describe
from mdplang.language.limits import UNROLLED
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s

T = TypeVar("T")

_ABSENT = constant(-1)
_FEW = 4096  # this many entries may be kept in the form that is quickest to read, whatever room it takes


def load(grounder: Grounder, line: s.Table) -> _Table:
    return grounder.once(line, line.name, lambda: _Table(grounder, line))


def entry(grounder: Grounder, line: s.Table, indices: Sequence[s.Expr], scope: Scope, span: Span) -> Term:
    return load(grounder, line).entry([grounder.value(index, scope) for index in indices], span)


def keys(grounder: Grounder, name: s.Name) -> Items:
    line = grounder.definition(name)
    assert isinstance(line, s.Table)
    table = load(grounder, line)
    advice = "loop over a range instead, or read the table by a variable"
    UNROLLED.verify(table.index.keys[0].count, f"`keys({name.name})`", name.span, advice)
    return table.first_keys


class _Table:
    def __init__(self, grounder: Grounder, line: s.Table) -> None:
        self.grounder, self.line, self.name = grounder, line, line.name.name
        wanted = [each.name if isinstance(each, s.Name) else str(each.value) for each in line.keys]

        def has_keys(row: Row) -> bool:
            return bool(wanted) and {*map(folded, wanted)} <= {*map(folded, row)}

        self.sheet = sheet = read_sheet(
            grounder.files, grounder.locate(line.path, "a table's path"), line.path.span, has_keys
        )
        columns: list[int] = []
        for name, written in zip(wanted, line.keys, strict=True):
            everywhere = range(len(sheet.names))
            if (column := sheet.find(name, everywhere)) is None:
                raise fault(f"{sheet.path} has no column {quoted(name)}", written.span, sheet.advise(name, everywhere))
            if column in columns:
                raise fault(f"the key {quoted(name)} is listed twice", written.span, "remove one of them")
            columns.append(column)
        if not columns and has_only_numbers(sheet.names[0]):
            raise self._no_header()
        self.index = Index.of(sheet, columns or [0])
        self.columns = [at for at, name in enumerate(sheet.names) if name and at not in (columns or [0])]
        self._finders = [_Finder(self.name, level) for level in self.index.levels]
        self.default = None
        if line.default:
            self.default = grounder.number(line.default)
            known(self.default, line.default, "the value after `else`")

    def entry(self, indices: Sequence[Value], span: Span) -> Term:
        keys, binder = self.index.keys, Binder(self.grounder.new_local)
        if len(indices) - len(keys) not in (0, 1):
            message = f"`{self.name}` takes {len(keys)} key{'s' * (len(keys) > 1)} and then a column"
            hint = f"write `{self._usage()}`; `by` names the key columns, and by default there is one"
            raise fault(f"{message}, not {len(indices)} {'indices' if indices[1:] else 'index'}", span, hint)
        given = [_shared(index, binder, self.name, span) for index in indices]
        place = self._code(keys[0], given[0], span)
        for key, index, finder in zip(keys[1:], given[1:], self._finders, strict=False):
            place = finder.position(
                apply("+", [apply("*", [place, constant(key.count + 1)]), self._code(key, index, span)])
            )
        place = binder.shared(place)
        columns, column = self._column(given[-1], binder, span) if given[len(keys) :] else self._only_column(span)
        if not columns:  # a fault, unless a condition keeps it from being read
            return binder.around(column)
        entries = self._once(columns, lambda: _Entries(self.name, self.sheet, columns, self.index.order))
        row = constant(0) if place.constant == -1 else place
        first = apply("*", [column, constant(self.sheet.row_count)])
        value = entries.at(row if first.constant == 0 else apply("+", [first, row]), self.grounder, span)
        is_there = constant(True) if place.low >= 0 else apply(">=", [place, constant(0)])
        if self.default:
            return binder.around(choose(is_there, value, self.default, span))
        missing: list[str | ir.Detail] = [f"{self.sheet.path} has no row for "]
        for key, index in zip(keys, given, strict=False):
            missing += [", " * (key is not keys[0]), f"{self.sheet.names[key.column] or 'key'} = ", _detail(index)]
        hint = "add the row, or end the `table` line with `else` and the value of a missing row"
        return binder.around(guarded(is_there, value, missing, hint, span))

    @cached_property
    def first_keys(self) -> Items:
        key = self.index.keys[0]
        values = key.in_file_order()
        for each in values:
            if isinstance(each, str):
                self._text_code(key, each)  # which refuses two spellings of one name
        return Items(tuple(Symbol.of(each) if isinstance(each, str) else _exact(each) for each in values))

    def _once(self, key: object, compute: Callable[[], T]) -> T:
        return self.grounder.once((self.line, key), self.line.name, compute)

    def _usage(self) -> str:
        names = [self.sheet.names[key.column] or "key" for key in self.index.keys]
        columns = [f'"{self.sheet.names[at]}"' for at in self._of_numbers[:1]]
        return f"{self.name}[{', '.join([*names, *columns])}]"

    @property
    def _by_advice(self) -> str:
        return "" if self.line.keys else "; if the key is not the first column, name it after `by`"

    def _no_header(self) -> SpecError:
        hint = "add a first row that names the columns; if this row does, name the key after `by`, and the column"
        return self.sheet.fault("the header seems to be missing, since this row has numbers", [-1], hint)

    # Keys

    def _code(self, key: Key, index: Term | Symbol, span: Span) -> Term:
        """-1 if no row has it."""
        if isinstance(index, Term) and index.type == "bool" and key.numerators is None:
            index = Symbol(apply("+", [constant(0), index]), ("false", "true"))
        if isinstance(index, Term):
            return self._number_code(key, index, span)
        members = index.members
        codes = self._once((key, members), lambda: table_of(self.name, [self._text_code(key, m) for m in members]))
        if key.numerators is not None and codes.values.max() < 0:
            message = f"{self.sheet.label(key.column)} of {self.sheet.path} holds numbers, not {describe(index)}"
            raise fault(message, span, f"give the keys in order, as in `{self._usage()}`{self._by_advice}")
        return look_up(codes, [index.position])

    def _number_code(self, key: Key, number: Term, span: Span) -> Term:
        if (numerators := key.numerators) is None:
            if self.sheet.is_text(key.column):
                message = f"{self.sheet.label(key.column)} of {self.sheet.path} holds names, not numbers"
                raise fault(
                    message, span, f"give a member or a string, in the order of `{self._usage()}`{self._by_advice}"
                )
            self._once((key, "numbers"), lambda: read_numbers(self.sheet, key.column))  # which names a faulty cell
            message = f"the keys in {self.sheet.label(key.column)} of {self.sheet.path} need more than 18 digits"
            raise fault(message, span, "round them, or give the key as a string")
        finder = self._once(key, lambda: _Finder(self.name, numerators))
        return finder.position_of_multiple(number, key.denominator, self.grounder)

    def _text_code(self, key: Key, text: str) -> int:
        """`Web` beside `web` may be a slip, or two things. They are two if the spec has both."""
        codes = key.spellings(text)
        if len(codes) < 2:
            return next(iter(codes.values()), -1)
        if not self._written.issuperset(codes):
            message = f"the keys {listing(sorted(codes, key=codes.__getitem__))} differ only in letter case or spacing"
            hint = "spell them alike; if they are different things, list them all in the spec, as in `type t = {a, A}`"
            raise self.sheet.fault(message, [key.first_row(code) for code in sorted(codes.values())], hint)
        return codes.get(text, -1)

    @cached_property
    def _written(self) -> set[object]:
        nodes = [node for line in self.grounder.statements for node in s.walk(line)]
        members = {name.name for node in nodes if isinstance(node, s.Members) for name in node.names}
        return {*members, *(node.value for node in nodes if isinstance(node, s.Literal))}

    # Columns: those that may be meant, and the position among them of the one that is

    def _only_column(self, span: Span) -> tuple[tuple[int, ...], Term]:
        columns = self._of_numbers
        if len(columns) != 1:
            count = f"{len(columns)} columns" if columns else "no column"
            names = listing([self.sheet.names[at] for at in columns])
            hint = f"name one of {names}, as in `{self._usage()}`" if columns else "add one, with a name in the header"
            raise fault(f"{self.sheet.path} has {count} of numbers beside its keys", span, hint)
        if not self.line.keys and has_only_numbers(self.sheet.names[columns[0]]):
            raise self._no_header()
        return tuple(columns), constant(0)

    @cached_property
    def _of_numbers(self) -> list[int]:
        return [at for at in self.columns if not self.sheet.is_text(at)] or self.columns[:1]

    def _column(self, index: Term | Symbol, binder: Binder, span: Span) -> tuple[tuple[int, ...], Term]:
        if isinstance(index, Symbol):
            columns, positions = self._once(("named", index.members), lambda: self._named(index.members))
            position, name = look_up(positions, [index.position]), index.members[0]
        else:
            columns, finder, denominator = self._numbered
            position = finder.position_of_multiple(index, denominator, self.grounder) if columns else _ABSENT
            name = "" if index.constant is None else show(index.constant)
            if position.constant is not None and position.constant >= 0:
                return (columns[position.constant],), constant(0)
        if position.low >= 0:
            return columns, position
        hint = self._once(
            ("advice", name), lambda: self.sheet.advise(name, self.columns or range(len(self.sheet.names)))
        )
        if not columns and (isinstance(index, Term) or index.text is None):
            what = quoted(name) if name else "that a number names"
            raise fault(f"{self.sheet.path} has no column {what} beside its keys", span, hint)
        position, message = binder.shared(position), (f"{self.sheet.path} has no column `", _detail(index), "`")
        position = guarded(apply(">=", [position, constant(0)]), position, message, hint, span)
        return () if position.broken else columns, binder.shared(position)

    def _named(self, names: Sequence[str]) -> tuple[tuple[int, ...], ir.Table]:
        found = [self.sheet.find(name, self._by_form.get(folded(name), [])) for name in names]
        columns = {column: at for at, column in enumerate(dict.fromkeys(each for each in found if each is not None))}
        return tuple(columns), table_of(self.name, [-1 if each is None else columns[each] for each in found])

    @cached_property
    def _by_form(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column in self.columns:
            found.setdefault(folded(self.sheet.names[column]), []).append(column)
        return found

    @cached_property
    def _numbered(self) -> tuple[tuple[int, ...], _Finder, int]:
        """The columns whose names are numbers, in rising order. The header is read as a key column of its own."""
        columns = [at for at in self.columns if has_only_numbers(self.sheet.names[at])]
        header = self.sheet.header_as_column(columns)
        key = Key.read(header, 0) if columns else None
        if key is None or key.numerators is None:
            return (), _Finder(self.name, np.zeros(1, np.int64)), 1
        if key.count < len(columns):
            raise self.sheet.fault("two columns are named by the same number", [-1], "rename or remove one of them")
        return tuple(columns[at] for at in np.argsort(key.codes)), _Finder(self.name, key.numerators), key.denominator


class _Finder:
    """Writes the position of a number among rising whole ones, or -1."""

    def __init__(self, name: str, rising: Ints) -> None:
        self.rising, self.first, self.last = ir.Table(name, rising), int(rising[0]), int(rising[-1])

    def position(self, number: Term) -> Term:
        rising, width = self.rising.values, self.last - self.first + 1
        if number.constant is not None:
            at = int(np.searchsorted(rising, number.constant)) if self.first <= number.constant <= self.last else 0
            return constant(at) if rising[at] == number.constant else _ABSENT
        if width > 4 * len(rising) + _FEW or max(-number.low, number.high, -self.first, self.last) > 2**62:
            return search(self.rising, number)
        offset = apply("-", [number, constant(self.first)]) if self.first or number.type == "bool" else number
        if width == len(rising) and offset.low >= 0 and offset.high < width:
            return offset
        return look_up(self._positions, [offset], _ABSENT)._replace(low=-1)

    def position_of_multiple(self, number: Term, factor: int, grounder: Grounder) -> Term:
        if number.type != "float" and factor == 1 and number.constant is None:
            return self.position(number)
        binder = Binder(grounder.new_local)
        multiple = binder.shared(apply("*", [number, constant(Fraction(factor))]))
        is_inside = is_within(multiple, self.first, self.last)
        whole = apply("floor", [multiple])._replace(low=self.first, high=self.last)
        return binder.around(choose(is_inside, self.position(whole), _ABSENT))

    @cached_property
    def _positions(self) -> ir.Table:
        positions = np.full(self.last - self.first + 1, -1)
        positions[self.rising.values - self.first] = np.arange(len(self.rising.values))
        return ir.Table(self.rising.name, positions)


class _Entries:
    """The numbers of some columns, one column after another, each in the order of the keys."""

    def __init__(self, name: str, sheet: Sheet, columns: Sequence[int], order: Ints) -> None:
        self.name = name
        self.numbers = Numbers.joined([read_numbers(sheet, column).taken(order) for column in columns])

    def at(self, position: Term, grounder: Grounder, span: Span) -> Term:
        if position.constant is not None:
            return _exact(self.numbers[position.constant], span)
        binder, (digits, *scale) = Binder(grounder.new_local), self._tables
        position = binder.shared(position)
        value = look_up(digits, [position], span=span)
        if scale:
            *kinds, factors = scale
            factor = look_up(factors, [look_up(kinds[0], [position])]) if kinds else constant(factors.values[0])
            value = apply("*", [value, factor], span)
        return binder.around(value)

    @cached_property
    def _tables(self) -> list[ir.Table]:
        """The numbers; or their digits and one factor; or their digits, the kind of each, and each kind's factor."""
        numbers, name = self.numbers, self.name
        common = numbers.over_common_denominator()
        if common and common[1] == 1:
            return [ir.Table(name, common[0])]
        if len(numbers.digits) <= _FEW:
            return [table_of(name, numbers.fractions(), "float")]
        if common and max(common[1], np.abs(common[0]).max()) < 2**53:  # which compiled code holds as a fraction
            return [ir.Table(name, common[0]), table_of(name, [Fraction(1, common[1])], "float")]
        return [ir.Table(name, numbers.digits), ir.Table(name, numbers.kinds), table_of(name, numbers.factors, "float")]


def _shared(index: Value, binder: Binder, name: str, span: Span) -> Term | Symbol:
    if isinstance(index, Symbol):
        return replace(index, position=binder.shared(index.position))
    if isinstance(index, Term):
        return binder.shared(index)
    is_cell = isinstance(index, Cell)
    hint = "give `column(c), row(c)`, for two key columns" if is_cell else "give each key by itself"
    raise fault(f"`{name}` is read by numbers, members and strings, not by {describe(index)}", span, hint)


def _detail(index: Term | Symbol) -> ir.Detail:
    return ir.Detail(index.position.expr, index.members) if isinstance(index, Symbol) else ir.Detail(index.expr)


def _exact(number: Fraction, span: Span | None = None) -> Term:
    return constant(int(number) if number.denominator == 1 else number, span)
