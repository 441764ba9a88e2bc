"""One spec over many params: the points, the journal that lets a sweep resume, the run, and the table."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from mdplang import digits, progress
from mdplang.diagnostics import SpecError, fault
from mdplang.language import ir, parse_value
from mdplang.limits import Limit
from mdplang.results import Result, failure_json, strict
from mdplang.storage import RESULT_FORMAT_VERSION, spreadsheet_text, write_text
from mdplang.version import __version__
from mdplang.workers import core_count, guarded, local_executor
from mdplang.workspace.settings import Digests, Settings, digest_on_disk, digests_of, model_of

Point = dict[str, Any]

POINTS = Limit("points", 100_000, "points")

_KINDS = ("probability", "total", "average")
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"|.', re.DOTALL)
_RANGE_SIGN = re.compile(r":|\.\.")

CONNECT_SECONDS = 10
QUEUED_FOR_EACH_WORKER = 8


def read_values(name: str, text: str) -> list[Any]:
    """`5,10`, or `0:0.4:0.1` with both ends included, or a list that mixes the two. Each value comes once."""
    values: list[Any] = []
    for item in _split_list(text):
        if not item:
            raise fault(f"`--vary {name}={text}` has an empty value", hint="remove the extra comma")
        ends = [_number(part) for part in _RANGE_SIGN.split(item)]
        numbers = [end for end in ends if end is not None]
        values += _read_range(name, item, numbers) if 1 < len(numbers) == len(ends) else [parse_value(item)]
    exact = (int(value) if isinstance(value, Fraction) and value.denominator == 1 else value for value in values)
    return list({repr(value): value for value in exact}.values())


def all_points(values: Mapping[str, Sequence[Any]]) -> list[Point]:
    """The last param changes fastest."""
    POINTS.verify(math.prod(map(len, values.values())), "the sweep", advice="take larger steps")
    return [dict(zip(values, point, strict=True)) for point in product(*values.values())]


def _split_list(text: str) -> list[str]:
    items, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items]


def _number(text: str) -> Fraction | None:
    try:
        value = parse_value(text)
    except SpecError:
        return None
    return Fraction(value) if isinstance(value, int | Fraction) and not isinstance(value, bool) else None


def _read_range(name: str, text: str, numbers: Sequence[Fraction]) -> list[Fraction]:
    first, last, *rest = numbers
    step = rest[0] if rest else Fraction(1)
    hint = f"write FIRST:LAST:STEP, like `--vary {name}=0:0.4:0.1`"
    if len(rest) > 1 or step == 0 or (last - first) / step < 0:
        raise fault(f"the range `{text}` does not lead from its first value to its last", hint=hint)
    if 0 < abs(last - first) < abs(step):
        raise fault(f"the range `{text}` has a step longer than itself", hint=hint)
    count = (last - first) // step + 1
    POINTS.verify(count, f"the range `{text}`", advice="take larger steps")
    return [first + index * step for index in range(count)]


class Journal:
    """One line of JSON for each point. A line that is torn or out of date is dropped, and its point solved again."""

    def __init__(self, path: Path, fresh: bool = False) -> None:
        self._path = path
        self.results: dict[str, Result] = {}  # by the key of the point's settings
        digest = cache(digest_on_disk)
        kept = []
        for line in path.read_bytes().splitlines() if path.exists() and not fresh else ():
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                entry = json.loads(line)
                if all(digest(file) == then for file, then in entry["inputs"].items()):
                    self.results[entry["key"]] = entry["result"]
                    kept.append(f"{line.decode()}\n")
        write_text(path, "".join(kept), overwrite=True)

    def add(self, key: str, inputs: Digests, result: Result) -> None:
        entry = {"format_version": RESULT_FORMAT_VERSION, "key": key, "inputs": inputs, "result": result}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"{json.dumps(entry)}\n")


class Swept(NamedTuple):
    rows: list[Result]  # one for each point, in order, with its `params`
    resumed: int  # how many came from the journal
    title: str
    inputs: Digests


def sweep(
    spec: Path, points: Sequence[Point], settings: Settings, journal: Journal, jobs: int | None, scheduler: str | None
) -> Swept:
    varied = [settings.with_params(point) for point in points]
    keys = [each.key(str(spec)) for each in varied]
    results = {index: journal.results[key] for index, key in enumerate(keys) if key in journal.results}
    resumed = len(results)
    first = _read_any(spec, varied)
    todo = [index for index in range(len(points)) if index not in results]
    running: dict[Future[Result | SpecError], tuple[int, Digests]] = {}

    def collect(patience: float | None) -> None:
        for future in wait(running, patience, FIRST_COMPLETED).done:
            index, inputs = running.pop(future)
            outcome = _outcome(future)
            if isinstance(outcome, SpecError):
                outcome = failure_json(str(spec), outcome)
            else:
                journal.add(keys[index], inputs, outcome)
            results[index] = outcome
        update(len(results))

    with _executor(jobs, scheduler, len(todo)) as (executor, workers), progress.task("Sweeping", len(points)) as update:
        for index in todo:
            try:
                program = varied[index].read(spec)  # the params may decide which maps it needs
            except SpecError as error:
                results[index] = failure_json(str(spec), error)
                continue
            task = partial(solve_point, __version__, spec.as_posix(), dict(program.inputs), varied[index])
            running[executor.submit(partial(guarded, settings.limits, task))] = index, digests_of(program)
            collect(0 if len(running) < QUEUED_FOR_EACH_WORKER * workers else None)
        while running:
            collect(None)
    rows = [{**results[index], "spec": str(spec), "params": strict(point)} for index, point in enumerate(points)]
    return Swept(rows, resumed, first.title, digests_of(first))


def solve_point(version: str, spec: str, files: Mapping[str, bytes], settings: Settings) -> Result:
    if version != __version__:
        raise fault(f"a worker has mdplang {__version__}, not {version}", hint="install one version on every machine")
    model = model_of(settings.read(Path(spec), files), Path(spec))
    result = settings.solve(model).to_json()
    if result["status"] == "infeasible":
        for name, figure in result["requirements"].items():
            best = model.best(name, settings.tolerance)
            figure |= strict(
                {"best": best.estimate if best.within(settings.tolerance) else None, "best_bounds": best.bounds}
            )
    return result


def _read_any(spec: Path, varied: Sequence[Settings]) -> ir.Program:
    """If no point can even be read, the fault is in the spec or the command, not in a point."""
    errors: list[SpecError] = []
    for settings in varied:
        try:
            return settings.read(spec)
        except SpecError as error:
            errors = errors or [error]
    raise errors[0]


def _outcome(future: Future[Result | SpecError]) -> Result | SpecError:
    try:
        return future.result()
    except CancelledError:
        raise fault("the scheduler went away", hint="run the command again: finished points are kept") from None
    except Exception as exception:  # the cluster's own, as when a point has killed several workers in turn
        hint = "every worker needs mdplang installed, and the memory for one model"
        return fault(f"the cluster could not run this point: {exception}", hint=hint)


@contextmanager
def _executor(jobs: int | None, scheduler: str | None, tasks: int) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many points it can solve at a time."""
    if scheduler is None or not tasks:
        with local_executor(jobs, tasks) as executor:
            yield executor, jobs or core_count()
        return
    try:
        from distributed import Client
    except ImportError:
        raise fault("`--scheduler` needs Dask", hint='install the extra: pip install ".[dask]"') from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        hint = "start one with `dask scheduler`, and give the address that it prints"
        raise fault(f"cannot reach a Dask scheduler at {scheduler}: {error}", hint=hint) from None
    with client:
        with progress.task(f"Waiting for a worker to join {scheduler}"):
            client.wait_for_workers(1)
        width = max(core_count(), sum(client.nthreads().values()))
        yield _ClusterExecutor(client, width), width


class _ClusterExecutor(ThreadPoolExecutor):
    """Dask's own executor mistakes a result for an error if its worker is lost just as it arrives."""

    def __init__(self, client: Any, width: int) -> None:
        super().__init__(width)
        self._client = client

    def submit(self, function: Any, /, *args: Any, **options: Any) -> Future[Any]:
        return super().submit(self._client.submit(function, *args, pure=False, **options).result)


def flatten(rows: Sequence[Result], as_text: bool = False) -> list[dict[str, Any]]:
    """Every row gets the same columns: the params, the status and the value, each figure, and the error.

    A named policy's columns are spelt like the optimum's, after `policy.NAME.`.
    `as_text` gives the proven digits of the value and the figures, without their bounds, prices and best figures.
    """
    figures = [_figures(row, as_text) for row in rows]
    names = dict.fromkeys(name for row in figures for name in row)
    return [_flat(row, names | own) for row, own in zip(rows, figures, strict=True)]


def _flat(row: Result, figures: dict[str, Any]) -> dict[str, Any]:
    error = "; ".join(error["message"] for error in row["errors"])
    cells = {"status": row["status"], "states": row["states"], **figures, "error": error or None}
    return {f"param {name}" if name in cells else name: value for name, value in row["params"].items()} | cells


def _figures(row: Result, as_text: bool) -> dict[str, Any]:
    read, (low, high) = _figure_texts if as_text else _figure_numbers, row["bounds"] or (None, None)
    figures = read(row) if as_text else {"value": None, "lower": low, "upper": high} | read(row)
    for name, score in row["policies"].items():
        figures |= {f"policy.{name}.{column}": figure for column, figure in read(score).items()}
    return figures


def _figure_numbers(row: Result) -> dict[str, Any]:
    figures = {column: entry[kind] for column, entry, kind in _entries(row, *_KINDS, "price", "best")}
    return {"value": row["value"], **figures}


def _figure_texts(row: Result) -> dict[str, Any]:
    figures = {column: digits.stored_figure(entry) for column, entry, _ in _entries(row, *_KINDS)}
    return {"value": None if row["value"] is None else digits.stored_value(row), **figures}


def _entries(row: Result, *kinds: str) -> Iterator[tuple[str, Result, str]]:
    for name, entry in (*row["requirements"].items(), *row["measures"].items()):
        yield from ((f"{kind}({name})", entry, kind) for kind in kinds if entry.get(kind) is not None)


def write_csv(rows: Sequence[Result], path: Path) -> None:
    flat = flatten(rows)
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (flat[0], *(row.values() for row in flat)))
    write_text(path, text.getvalue())


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | dict) else value
