"""Reading a `policy.npz`, whichever engine wrote it."""

from mdplang.policy.counting import CountingPolicy
from mdplang.policy.lifted import Blocks, LiftedPolicy, Orbits
from mdplang.policy.table import FORMAT_VERSION, TablePolicy
from mdplang.storage import PathLike, reading_archive

SolvedPolicy = TablePolicy | CountingPolicy | LiftedPolicy


def load_policy(path: PathLike) -> SolvedPolicy:
    """Read a `policy.npz`."""
    with reading_archive(path, "policy", FORMAT_VERSION) as (facts, arrays):
        table = TablePolicy.from_archive(facts, arrays)
        if "classes" in facts:
            kinds: dict[str, type[Orbits | Blocks]] = {"orbits": Orbits, "blocks": Blocks}
            return LiftedPolicy(table, kinds[facts["classes"]].from_archive(arrays, table))
        if "counter" not in facts:
            return table
        return CountingPolicy(table, {each.name: each for each in table.states.variables}[facts["counter"]])
