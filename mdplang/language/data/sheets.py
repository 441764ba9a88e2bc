"""The header and the columns of a CSV file, as a spreadsheet or a program saves it."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice, zip_longest
from operator import itemgetter
from pathlib import Path

from mdplang.diagnostics import Diagnostic, Span, SpecError, did_you_mean, fault
from mdplang.language.files import Files
from mdplang.language.limits import TABLE_CELLS, TABLE_SIZE

Row = list[str]

END = "\0"  # stands between the cells of a column
LOOKS_NUMERIC = re.compile(r"(?:^|\0)[^\w\0]*+\d")  # finds a cell that begins as a number does

_DELIMITERS = "\t;|,"  # a comma comes last, since it is also a decimal mark
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_SAMPLE = 200  # rows, among which the header is looked for
_BATCH = 256  # rows; holding more at once sets off the garbage collector


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows count from 0 below the header, and empty ones do not count. The header is row -1."""

    path: str
    delimiter: str
    names: list[str]
    columns: list[str] = field(repr=False)  # each is one string, which takes a tenth of the room of a list
    row_count: int
    text: str = field(repr=False)
    skipped: int  # the records above the header
    is_header: bool = False  # its one column is the header of the file

    def cells(self, column: int) -> list[str]:
        return self.columns[column].split(END)

    def label(self, column: int) -> str:
        if self.is_header:
            return "the header"
        return f"the column {quoted(self.names[column])}" if self.names[column] else f"column {column + 1}"

    def is_text(self, column: int) -> bool:
        return not LOOKS_NUMERIC.search(self.columns[column])

    def find(self, name: str, among: Sequence[int]) -> int | None:
        """By its exact name, or else by one that differs only in letter case and spacing."""
        found = [column for column in among if self.names[column] == name]
        found = found or [column for column in among if folded(self.names[column]) == folded(name)]
        if found[1:]:
            raise self.fault(f"two columns are named {quoted(name)}", [-1], "rename or remove one of them")
        return found[0] if found else None

    def advise(self, name: str, among: Sequence[int]) -> str:
        names = [self.names[column] for column in among]
        return did_you_mean(name, names) or f"the header, on line {self.spans([-1])[0].line}, gives {listing(names)}"

    def header_as_column(self, columns: Sequence[int]) -> Sheet:
        names = END.join(self.names[column] for column in columns)
        return replace(self, names=[""], columns=[names], row_count=len(columns), is_header=True)

    def spans(self, rows: Sequence[int]) -> list[Span]:
        """Only a message needs them, so the file is read again."""
        rows = [-1] if self.is_header else rows
        lines = list(islice(_first_lines(self.text, self.delimiter, self.skipped), max(rows) + 2))
        texts = self.text.split("\n", lines[-1])
        return [_span(self.path, lines[row + 1], texts) for row in rows]

    def fault(self, message: str, rows: Sequence[int], hint: str) -> SpecError:
        spans = self.spans(rows[:10])
        lines = ", ".join(str(span.line) for span in spans) + ", ..." * (len(rows) > len(spans))
        place = f"{self.path}, row{'s' * (len(rows) > 1)} {lines}"
        return SpecError(Diagnostic(f"{place}: {message}", spans[0], hint, related=tuple(spans[1:5])))


def folded(name: str) -> str:
    """Names with `END` between them are folded each by itself."""
    spaced = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
    return spaced.replace(f" {END}", END).replace(f"{END} ", END)


def quoted(text: str) -> str:
    return f"`{''.join(each if each.isprintable() else ' ' for each in text[:60])}{'...' * (len(text) > 60)}`"


def listing(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:12])) + ", ..." * (len(names) > 12)


def read_sheet(files: Files, path: Path, named_at: Span | None, is_header: Callable[[Row], bool]) -> Sheet:
    """`is_header` knows the header by its names. Where it finds none, the shape of the rows decides."""
    if path.suffix.lower() in _WORKBOOKS:
        raise fault(f"{path} is a workbook, not a CSV file", named_at, "save the sheet as CSV (UTF-8), and name that")
    text = unicodedata.normalize("NFC", files.text(path, named_at, TABLE_SIZE))
    if END in text:
        raise fault(f"{path} is not UTF-8 text: it has a zero byte", named_at, "save it as CSV (UTF-8)")
    samples = {delimiter: _sample(text, delimiter) for delimiter in _DELIMITERS}
    if not any(map(any, samples[","])):
        raise fault(f"{path} is empty", named_at, "write a header that names the columns, and rows below it")
    headers = {
        delimiter: next((number for number, row in enumerate(sample) if is_header(row)), None)
        for delimiter, sample in samples.items()
    }
    fitting = [each for each, number in headers.items() if number is not None and samples[each][number][1:]]
    delimiter = max(fitting or _DELIMITERS, key=lambda each: _longest_split(samples[each]) or (each == ",") / 2)
    sample, known = samples[delimiter], headers[delimiter]
    skipped = _header_by_shape(sample) if known is None else known
    try:
        return _read_columns(str(path), text, delimiter, skipped, sample[skipped])
    except csv.Error as error:
        *_, line = _first_lines(text, delimiter, 0)
        hint = 'close every quote just before the next delimiter, and write a quote inside quotes as `""`'
        span = _span(str(path), line, text.split("\n", line))
        raise fault(f"{path}, row {line}: its quotes cannot be read ({error})", span, hint) from None


def _reader(text: str, delimiter: str, strict: bool = True) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # `StringIO` takes four times the room
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _first_lines(text: str, delimiter: str, skipped: int) -> Iterator[int]:
    """Of each record that is not empty. One that cannot be read is the last."""
    reader, line = _reader(text, delimiter), 1
    try:
        for number, row in enumerate(reader):
            if number >= skipped and any(map(str.strip, row)):
                yield line
            line = reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error:
        yield line


def _span(path: str, line: int, lines: Sequence[str]) -> Span:
    return Span(path, line, 1, len(lines[line - 1]), lines[line - 1])


def _sample(text: str, delimiter: str) -> list[Row]:
    """The first rows, without the empty cells at their ends."""
    rows = []
    with suppress(csv.Error):  # the wrong delimiter can leave a quote open
        for row in islice(_reader(text[:4_000_000], delimiter, strict=False), _SAMPLE):
            rows.append(list(map(str.strip, row)))
            while rows[-1] and not rows[-1][-1]:
                rows[-1].pop()
    return rows or [[text[:100].strip()]]


def _longest_split(sample: Sequence[Row]) -> int:
    """The most rows on end that have several cells. The right delimiter splits the header and all below it."""
    runs = groupby(len(row) > 1 for row in sample if row)
    return max((len(list(run)) for is_split, run in runs if is_split), default=0)


def _header_by_shape(sample: Sequence[Row]) -> int:
    """Titles and notes above it have fewer cells than the table."""
    split = [number for number, row in enumerate(sample) if len(row) > 1]
    if not split:
        return next(number for number, row in enumerate(sample) if row)
    widths = Counter(len(sample[number]) for number in reversed(split))
    first = next(number for number in split if len(sample[number]) >= widths.most_common(1)[0][0])
    has_numbers = LOOKS_NUMERIC.search(END.join(sample[first]))
    # A row of numbers right below a shorter row is data with too many cells.
    return first - 1 if has_numbers and first - 1 in split else first


def _read_columns(path: str, text: str, delimiter: str, skipped: int, names: Row) -> Sheet:
    reader, width, count, overlong = islice(_reader(text, delimiter), skipped + 1, None), len(names), 0, None
    parts: list[list[str]] = [[] for _ in names]
    while overlong is None and (batch := list(islice(reader, _BATCH))):
        if not (all(batch) and all(map(str.strip, map(itemgetter(0), batch)))):
            batch = [row for row in batch if any(map(str.strip, row))]
        if not batch:
            continue
        TABLE_CELLS.verify((count + len(batch)) * width, path, advice="leave out the columns that are not needed")
        if max(map(len, batch)) > width:
            overlong = next((count + at for at, row in enumerate(batch) if "".join(row[width:]).strip()), None)
        columns = islice(zip_longest(*batch, fillvalue=""), width)
        for part, cells in zip_longest(parts, columns, fillvalue=[""] * len(batch)):
            whole = END.join(cells)
            has_spaces = whole.split(maxsplit=1) != [whole]
            part.append(END.join(map(str.strip, cells)) if has_spaces else whole)
        count += len(batch)
    joined = [END.join(part) for part in parts]
    kept = [column for column, name in enumerate(names) if name or joined[column].strip(END)]
    sheet = Sheet(path, delimiter, [names[at] for at in kept], [joined[at] for at in kept], count, text, skipped)
    if overlong is not None:
        hint = f"give every column a name; a cell with `{delimiter}` in it, such as a number, must be in quotes"
        raise sheet.fault(f"this row has more cells than the header ({listing(sheet.names)})", [overlong], hint)
    if not count:
        raise sheet.fault("there are no rows below the header", [-1], "the first row names the columns; add the data")
    return sheet
