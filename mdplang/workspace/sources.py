"""Writes the text of specs: a new one from an example, a converted one, and an existing one in the standard layout."""

import difflib
import json
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mdplang.diagnostics import did_you_mean, fault
from mdplang.language import format_source
from mdplang.language.files import Files, plain_lines
from mdplang.storage import is_vacant, write_text
from mdplang.workspace.finding import SUFFIX, find_specs

_FILE = re.compile(r'"(\w+\.(?:mdp|csv))"')  # an import or a table, as the examples write them
_TITLE = re.compile(r'^title "([^"]+)"', re.MULTILINE)
_SEAL = "\n# `mdplang convert` may replace this file until it is edited. Checksum: "
_TABLE_SEAL = "Written by mdplang convert. Checksum: "  # a title above the header


def examples_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "specs" if (package / "specs").is_dir() else package.parent / "specs"  # a wheel, or a checkout


def catalogue() -> dict[str, str]:
    """The title of each example, by its name."""
    titles = {name: _TITLE.search(path.read_text("utf-8")) for name, path in _examples().items()}
    return {name: title[1] for name, title in titles.items() if title}


def start_from(example: str, name: Path) -> list[Path]:
    """Copy an example, with the files that it reads beside it. Returns what was written, the new spec first."""
    spec = name if name.suffix.lower() == SUFFIX else name.with_name(name.name + SUFFIX)
    if os.path.lexists(spec):
        raise fault(f"{spec} already exists", hint="choose another name")
    texts: dict[Path, str] = {}
    _copy(_find(example), spec, texts)
    for path, text in texts.items():
        write_text(path, text, overwrite=True)
    return list(texts)


def table_beside(spec: Path) -> Path:
    """Where a large converted spec keeps its data."""
    return spec.parent / f"{spec.stem}_outcomes.csv"


def save_converted(path: Path, text: str, table: str | None = None) -> None:
    """Users edit what `convert` wrote, so a checksum in each file tells whether it is still as it was left."""
    _verify_untouched(path, lambda earlier: earlier in (text, _sealed(earlier.rpartition(_SEAL)[0])))
    if table:
        _verify_untouched(table_beside(path), lambda earlier: earlier == _sealed_table(earlier.partition("\n")[2]))
        write_text(table_beside(path), _sealed_table(table), overwrite=True)
    write_text(path, _sealed(text), overwrite=True)


def _verify_untouched(path: Path, is_as_left: Callable[[str], bool]) -> None:
    if is_vacant(path):
        return
    if not is_as_left(plain_lines(path.read_text("utf-8", "replace")) if path.is_file() else ""):
        hint = "choose another name, or move that away"
        raise fault(f"{path} exists, and is not as `mdplang convert` left it", hint=hint)


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{_checksum(text)}\n"


def _sealed_table(text: str) -> str:
    return f"{_TABLE_SEAL}{_checksum(text)}\n{text}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode('utf-8', 'replace')):08x}"


def _examples() -> dict[str, Path]:
    folder = examples_folder()
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in find_specs([folder])}


def _find(example: str) -> Path:
    examples = _examples()
    known = {path.stem: path for path in examples.values()} | examples
    wanted = Path(example).as_posix().removeprefix("specs/").removesuffix(SUFFIX)
    if wanted not in known:
        hint = did_you_mean(wanted, known) or "`mdplang new --list` shows them all"
        raise fault(f"there is no example `{example}`", hint=hint)
    return known[wanted]


def _copy(source: Path, target: Path, texts: dict[Path, str]) -> None:
    """Each file is named after the new spec, so that none of the user's is replaced or read by accident."""

    def copy_part(quoted: re.Match[str]) -> str:
        part = target.with_name(f"{target.stem}_{'base.mdp' if quoted[1].endswith(SUFFIX) else quoted[1]}")
        while os.path.lexists(part) or part in texts:
            part = part.with_stem(f"{part.stem}_")
        _copy(source.parent / quoted[1], part, texts)
        return json.dumps(part.name, ensure_ascii=False)

    texts[target] = ""
    texts[target] = _FILE.sub(copy_part, source.read_text("utf-8"))


@dataclass(frozen=True)
class Change:
    spec: Path
    before: str
    after: str

    def save(self) -> None:
        mode = self.spec.stat().st_mode
        write_text(self.spec, self.after, overwrite=True)
        self.spec.chmod(mode)

    def diff(self) -> str:
        name = str(self.spec)
        return "\n".join(difflib.unified_diff(self.before.split("\n"), self.after.split("\n"), name, name, lineterm=""))


def reformat(spec: Path) -> Change | None:
    """A file keeps Windows line ends if it has them throughout, since git may well have put them there."""
    files = Files()
    after = format_source(files.text(spec), str(spec))
    before = files.read(spec).decode("utf-8")
    if 0 < before.count("\n") == before.count("\r\n"):
        after = after.replace("\n", "\r\n")
    return None if after == before else Change(spec, before, after)
