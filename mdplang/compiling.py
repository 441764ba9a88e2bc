"""From specs to their folders of outputs, leaving alone those that have not changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from mdplang import progress
from mdplang.diagnostics import SpecError
from mdplang.results import as_spec_error, failure_json, strict
from mdplang.workers import in_order
from mdplang.workspace.finding import INDEX, identity
from mdplang.workspace.outputs import ABSTRACT, MODEL, POLICY, REPORT, Outputs, Record
from mdplang.workspace.settings import Settings, digests_of, model_of

if TYPE_CHECKING:
    from mdplang.api import Solution
    from mdplang.interop.cross_checks import Audit


@dataclass(frozen=True)
class Request:
    root: Path
    settings: Settings
    describe: Callable[[Solution, Audit | None, bool], str]
    ascii_only: bool = False  # the last argument of `describe`
    report: bool = True
    audit: bool = False
    index: bool = False
    force: bool = False

    def key(self, spec: Path) -> str:
        return self.settings.key(str(spec), identity(spec), self.report, self.audit, self.ascii_only)

    def current_record(self, spec: Path, outputs: Outputs) -> Record | None:
        record = None if self.force else outputs.current_record(self.key(spec))
        return None if record and self.index and self.report and record.thumbnail is None else record


class Compiled(NamedTuple):
    spec: Path
    record: Record
    folder: Path | None  # None if nothing was written
    unchanged: bool = False


def compile_all(names: Mapping[Path, str], request: Request, jobs: int | None = None) -> Iterator[Compiled]:
    """Compile each spec into the folder of its name."""
    _withdraw_moved(names, request.root)
    outputs = {spec: Outputs(request.root, name) for spec, name in names.items()}
    current = {spec: request.current_record(spec, outputs[spec]) for spec in names}
    tasks = [(spec, outputs[spec], request) for spec in names if current[spec] is None]
    with in_order(compile_spec, tasks, request.settings.limits, jobs) as results:
        for spec, record in current.items():
            if record:
                yield Compiled(spec, record, outputs[spec].folder, unchanged=True)
            elif isinstance(result := next(results), SpecError):
                yield _publish_failure(spec, outputs[spec], result)
            else:
                yield result


def compile_spec(spec: Path, outputs: Outputs, request: Request) -> Compiled:
    if not spec.exists():  # a mistyped path must not cost another spec of that name its outputs
        request.settings.read(spec)
    with outputs.locked(), outputs.drafting() as draft:
        if record := request.current_record(spec, outputs):  # by the run that held the lock
            return Compiled(spec, record, outputs.folder, unchanged=True)
        program = request.settings.read(spec)
        solution = request.settings.solve(model_of(program, spec))
        try:
            record = _write(spec, solution, draft, request)
            outputs.publish(draft, record)
        except SpecError as error:
            if not isinstance(error.__cause__, OSError):
                raise
            if solution.policy is None:  # a full disk spares the earlier outputs, unless they would now mislead
                outputs.withdraw()
            return Compiled(spec, _failure(spec, error), None)
        return Compiled(spec, record, outputs.folder)


def _write(spec: Path, solution: Solution, draft: Path, request: Request) -> Record:
    program = solution.model.program
    result = solution.to_json()
    with progress.task("Writing the model and the policy"):
        solution.model.save(draft / MODEL)
        if solution.policy:
            solution.policy.save(draft / POLICY)
        if solution.abstraction:
            solution.save_abstraction(draft / ABSTRACT)
    picture = audited = None
    began = perf_counter()
    if request.report:
        with progress.task("Writing the report"):
            solution.report(draft / REPORT)
            if request.index:
                from mdplang.report.thumbnails import thumbnail

                picture = thumbnail(solution)
    result["seconds"]["report"] = round(perf_counter() - began, 4)
    if request.audit:
        from mdplang.interop.cross_checks import audit

        audited = audit(solution)
        result["audit"] = audited.to_json()
    return Record(
        identity=identity(spec),
        title=program.title,
        result=strict(result),
        details=request.describe(solution, audited, request.ascii_only),
        diagnostics="\n\n".join(map(str, solution.warnings)),
        thumbnail=picture,
        key=request.key(spec),
        inputs=digests_of(program),
    )


def _failure(spec: Path, error: SpecError) -> Record:
    return Record(identity(spec), spec.name, failure_json(str(spec), error), diagnostics=str(error))


def _publish_failure(spec: Path, outputs: Outputs, error: SpecError) -> Compiled:
    record = _failure(spec, error)
    if not spec.exists():
        return Compiled(spec, record, None)
    try:
        with outputs.locked(), outputs.drafting() as draft:
            outputs.withdraw()  # first, since it needs no room on the disk
            outputs.publish(draft, record)
    except (SpecError, OSError) as second:
        both = dict.fromkeys((*error.diagnostics, *as_spec_error(second).diagnostics))
        return Compiled(spec, _failure(spec, SpecError(*both)), None)
    return Compiled(spec, record, outputs.folder)


def _withdraw_moved(names: Mapping[Path, str], root: Path) -> None:
    """A spec's folder changes its name when a namesake comes or goes. The old one would go stale."""
    name_of = {identity(spec): name for spec, name in names.items()}
    for outputs in Outputs.all_under(root):
        if (record := outputs.record()) and name_of.get(record.identity, outputs.name) != outputs.name:
            with outputs.locked():
                outputs.withdraw()


def has_index(root: Path) -> bool:
    return Outputs(root, INDEX).book("lock").exists() and (root / INDEX).exists()


def write_index(root: Path) -> Path:
    """List every spec that has outputs here and still exists."""
    from mdplang.report import index

    with Outputs(root, INDEX).locked():
        entries = [
            index.IndexEntry(record.title, record.result, page if page.exists() else None, record.thumbnail)
            for outputs in Outputs.all_under(root)
            if (record := outputs.record()) and Path(record.identity).exists()
            for page in [outputs.folder / REPORT]
        ]
        index.write_index(sorted(entries, key=lambda entry: Path(entry.result["spec"])), root / INDEX)
    return root / INDEX
