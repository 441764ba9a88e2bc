"""From specs to their folders of outputs, leaving alone those that have not changed."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from mdplang import progress
from mdplang.diagnostics import Diagnostic, SpecError
from mdplang.results import Result, as_spec_error, failure_json, strict
from mdplang.storage import kind_of, write_text
from mdplang.workers import in_order
from mdplang.workspace.finding import INDEX, identity
from mdplang.workspace.outputs import ABSTRACT, COMPILE, MODEL, POLICY, REPORT, RESULT, Outputs, Record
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
        return self.settings.key(str(spec), identity(spec), self.report, self.audit, self.ascii_only, self.index)

    def current_record(self, spec: Path, outputs: Outputs) -> Record | None:
        return None if self.force else outputs.current_record(self.key(spec))


class Compiled(NamedTuple):
    spec: Path
    record: Record
    folder: Path | None  # None if nothing was written
    unchanged: bool = False
    kept: bool = False  # it failed, and the earlier outputs are still those of this spec
    warnings: Sequence[Diagnostic] = ()  # about the files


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
                yield _publish_failure(spec, outputs[spec], request, result)
            else:
                yield result


def compile_spec(spec: Path, outputs: Outputs, request: Request) -> Compiled:
    program = request.settings.read(spec)
    with outputs.drafting() as draft:
        if record := request.current_record(spec, outputs):  # by the run that held the lock
            return Compiled(spec, record, outputs.folder, unchanged=True)
        outputs.verify_room_for([POLICY, MODEL, RESULT, *[REPORT] * request.report])
        solution = request.settings.solve(model_of(program, spec))
        try:
            record = _write(outputs.new_record(spec, digests_of(program)), solution, draft, request)
            record = replace(record, key=request.key(spec))
            warnings = _publish(outputs, draft, record)
        except SpecError as error:
            if not isinstance(error.__cause__, OSError):
                raise
            if solution.policy is None:  # a full disk spares the earlier outputs, unless they would now mislead
                outputs.withdraw()
            return Compiled(spec, _failure(spec, outputs, request, error), None)
        return Compiled(spec, record, outputs.folder, warnings=warnings)


def _write(record: Record, solution: Solution, draft: Path, request: Request) -> Record:
    from mdplang.mdp.threads import together

    program = solution.model.program
    result = solution.to_json() | _overrides(request)
    with progress.task("Writing the files"):
        save, report = partial(_save_arrays, solution, draft), partial(_write_report, solution, draft, request)
        if solution.is_listed:
            _, (picture, result["seconds"]["report"]) = together(solution.model.mdp, save, report)
        else:
            save()
            picture, result["seconds"]["report"] = report()
    audited = None
    if request.audit:
        from mdplang.interop.cross_checks import audit

        audited = audit(solution)
        result["audit"] = audited.to_json()
    return replace(
        record,
        title=program.title,
        result=strict(result),
        details=request.describe(solution, audited, request.ascii_only),
        diagnostics="\n\n".join(map(str, solution.warnings)),
        thumbnail=picture,
    )


def _save_arrays(solution: Solution, draft: Path) -> None:
    if solution.is_listed:
        solution.model.save(draft / MODEL)
    if solution.policy:
        solution.policy.save(draft / POLICY)
    if solution.abstraction and solution.is_listed:
        solution.save_abstraction(draft / ABSTRACT)


def _write_report(solution: Solution, draft: Path, request: Request) -> tuple[str | None, float]:
    """Returns the picture for the index, and the seconds taken."""
    picture, began = None, perf_counter()
    if request.report:
        from mdplang.report.document import write_report
        from mdplang.report.thumbnails import thumbnail

        write_report(solution, draft / REPORT, index=f"../{INDEX}" if request.index else None)
        picture = thumbnail(solution) if request.index and solution.is_listed else None
    return picture, round(perf_counter() - began, 4)


def _overrides(request: Request) -> Result:
    return {"set": strict(request.settings.params)} if request.settings.params else {}


def _publish(outputs: Outputs, draft: Path, record: Record) -> list[Diagnostic]:
    write_text(draft / RESULT, json.dumps(record.result, indent=2, allow_nan=False) + "\n")
    return outputs.publish(draft, record)


def _failure(spec: Path, outputs: Outputs, request: Request, error: SpecError) -> Record:
    result = failure_json(str(spec), error) | _overrides(request)
    return replace(outputs.new_record(spec, {}), title=spec.name, result=result, diagnostics=str(error))


def _publish_failure(spec: Path, outputs: Outputs, request: Request, error: SpecError) -> Compiled:
    """The earlier outputs go only if they are of another version of the spec, and so would mislead."""
    record = _failure(spec, outputs, request, error)
    if not spec.exists():
        return Compiled(spec, record, None)
    try:
        with outputs.drafting() as draft:
            if _is_unchanged(spec, outputs):
                return Compiled(spec, record, None, kept=True)
            outputs.remove_files()  # first, since it needs no room on the disk
            warnings = _publish(outputs, draft, record)
    except (SpecError, OSError) as second:
        both = dict.fromkeys((*error.diagnostics, *as_spec_error(second).diagnostics))
        return Compiled(spec, _failure(spec, outputs, request, SpecError(*both)), None)
    return Compiled(spec, record, outputs.folder, warnings=warnings)


def _is_unchanged(spec: Path, outputs: Outputs) -> bool:
    if outputs.spec() == identity(spec) and outputs.is_of_current_inputs():
        return True
    try:  # the record may have been moved or deleted
        return bool(outputs.intact()) and outputs.is_of(digests_of(Settings().read(spec)))
    except SpecError:
        return False


def _withdraw_moved(names: Mapping[Path, str], root: Path) -> None:
    """A spec's folder changes its name when a namesake comes or goes. The old one would go stale."""
    name_of = {identity(spec): name for spec, name in names.items()}
    for outputs in Outputs.all_under(root, [COMPILE]):
        if name_of.get(outputs.spec() or "", outputs.name) != outputs.name:
            with outputs.locked():
                outputs.withdraw()


def has_index(root: Path) -> bool:
    return Outputs(root, INDEX).hidden("lock").exists() and kind_of(root / INDEX) == "page"


def write_index(root: Path) -> Path:
    """List every spec that has outputs here and still exists."""
    from mdplang.report import index

    with Outputs(root, INDEX).locked():
        entries = [
            index.IndexEntry(record.title, record.result, page, record.thumbnail, outputs.is_outdated())
            for outputs in Outputs.all_under(root, [COMPILE])
            if (record := outputs.record()) and Path(outputs.spec() or "").is_file()
            for page in [outputs.folder / REPORT if REPORT in outputs.intact() else None]
        ]
        index.write_index(sorted(entries, key=lambda entry: Path(entry.result["spec"])), root / INDEX)
    return root / INDEX
