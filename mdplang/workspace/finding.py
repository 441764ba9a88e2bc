"""Which specs the paths on a command line stand for."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from mdplang.diagnostics import SpecError, fault

SUFFIX = ".mdp"
INDEX = "index.html"


def find_specs(paths: Iterable[Path]) -> list[Path]:
    """Each spec once, in the order given. A path that is not a folder is taken for a spec, whether or not it exists."""
    found: dict[str, Path] = {}
    for path in paths:
        specs = list(_specs_under(path)) if path.is_dir() else [path]
        if not specs:
            raise fault(f"there is no {SUFFIX} file under {path}", hint="start one with `mdplang new NAME`")
        for spec in specs:
            found.setdefault(identity(spec), spec)
    return list(found.values())


def identity(spec: Path) -> str:
    """Links to one file stay apart, since each finds its own imports and maps."""
    return os.path.join(os.path.realpath(spec.parent), spec.name)  # noqa: PTH118


def _specs_under(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(top, onerror=refuse):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if _is_spec(name))


def _is_foreign(folder: Path) -> bool:
    return folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()


def _is_spec(name: str) -> bool:
    return name.lower().endswith(SUFFIX) and not name.startswith(".")  # editors keep hidden copies


def output_names(specs: Sequence[Path], owners: Mapping[str, str]) -> dict[Path, str]:
    """The stem of each spec, led by as many of its folders as it takes to tell it from the others.

    `owners` has the identity of the spec that each name is in use for. Those that are not among `specs` keep theirs.
    """
    identities = {identity(spec): spec for spec in specs}
    others = {name: owner for name, owner in owners.items() if owner not in identities}
    namesakes = {Path(owner).stem.casefold() for owner in others.values()}
    kept = {
        identities[owner]: name
        for name, owner in sorted(owners.items())
        if owner in identities and Path(owner).stem.casefold() in namesakes
    }
    taken = [INDEX, *others, *kept.values()]
    parts = {spec: (*Path(identity(spec)).parts[1:-1], spec.stem.strip(". ") or "spec") for spec in specs}
    lengths = {spec: 1 for spec in specs if spec not in kept}
    while True:
        names = {spec: "-".join(parts[spec][-length:]) for spec, length in lengths.items()}
        uses = Counter(name.casefold() for name in (*taken, *names.values()))  # some disks ignore case
        clashing = [spec for spec, name in names.items() if uses[name.casefold()] > 1]
        longer = [spec for spec in clashing if lengths[spec] < len(parts[spec])]
        if not longer:
            break
        lengths |= {spec: lengths[spec] + 1 for spec in longer}
    numbers = count(1)
    for spec in clashing:
        names[spec] = next(name for number in numbers if (name := f"{spec.stem}~{number}").casefold() not in uses)
    return {spec: kept.get(spec) or names[spec] for spec in specs}


def find_bases(specs: Sequence[Path]) -> set[Path]:
    """The specs that are only there to be imported: they expect nothing, and a scenario among `specs` builds on them.

    Such a file need not make sense alone. A fault that matters shows in the scenario.
    """
    outlines = {spec: _outline(spec) for spec in specs}
    by_file = {os.path.realpath(spec): spec for spec in specs}
    imports = {spec: [by_file[file] for file in files if file in by_file] for spec, (files, _) in outlines.items()}
    silent = {spec for imported in imports.values() for spec in imported if not outlines[spec][1]}
    bases: set[Path] = set()
    pending = [spec for spec in specs if spec not in silent]  # so files that only import each other are no bases
    while pending:
        reached = silent.intersection(imports[pending.pop()]) - bases
        bases |= reached
        pending += reached
    return bases


def _outline(spec: Path) -> tuple[list[str], bool]:
    """The files that a spec imports, and whether it has `expect` lines."""
    from mdplang.language.files import Files
    from mdplang.language.text import syntax
    from mdplang.language.text.parser import parse
    from mdplang.language.text.source import Source

    try:
        statements = parse(Source(str(spec), Files().text(spec), spec.parent)).statements if spec.is_file() else ()
        paths = [spec.parent / str(line.path.value) for line in statements if isinstance(line, syntax.Import)]
        return [os.path.realpath(path) for path in paths], any(isinstance(line, syntax.Expect) for line in statements)
    except (SpecError, OSError, ValueError):  # whoever reads it next says what is wrong
        return [], False
