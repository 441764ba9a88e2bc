"""Reading a `policy.npz`, whichever engine wrote it."""

from mdplang.policy.counting import FORMAT_VERSION, CountingPolicy
from mdplang.policy.table import TablePolicy
from mdplang.storage import PathLike, reading_archive

SolvedPolicy = TablePolicy | CountingPolicy


def load_policy(path: PathLike) -> SolvedPolicy:
    """Read a `policy.npz`."""
    with reading_archive(path, "policy", FORMAT_VERSION) as (facts, arrays):
        table = TablePolicy.from_archive(facts, arrays)
        if "counter" not in facts:
            return table
        return CountingPolicy(table, {each.name: each for each in table.states.variables}[facts["counter"]])
