"""The page that lists a library of scenarios, folder by folder."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mdplang.report.page import render
from mdplang.storage import PathLike, write_text


@dataclass(frozen=True)
class IndexEntry:
    title: str
    result: Mapping[str, Any]  # as in result.json
    report: Path | None
    thumbnail: str | None
    outdated: bool = False  # the spec has changed since


def write_index(entries: Sequence[IndexEntry], path: PathLike) -> None:
    folders = defaultdict(list)
    for entry in entries:
        spec = Path(entry.result["spec"] or "")
        link = entry.report and quote(os.fsencode(Path(os.path.relpath(entry.report, Path(path).parent)).as_posix()))
        folders[spec.parent].append({"entry": entry, "file": spec.name, "link": link})
    page = render(
        "index.html",
        styles=("library",),
        scripts=("filter",),
        title="Scenarios",
        folders=dict(zip(_short_names(list(folders)), folders.values(), strict=True)),
        counts=Counter(entry.result["status"] for entry in entries),
    )
    write_text(path, page)


def _short_names(folders: Sequence[Path]) -> list[str]:
    """From the last folder that they all share."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(folder.parts[max(0, shared - 1) :]) for folder in folders]
