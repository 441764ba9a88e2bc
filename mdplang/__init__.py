"""A language and compiler for Markov decision processes.

Names load when first used, so that a command which needs no arrays does not wait for NumPy.
"""

from typing import TYPE_CHECKING

from mdplang.diagnostics import Diagnostic, LimitError, SpecError
from mdplang.interop.registration import register_when_imported
from mdplang.lazy import lazy_names

if TYPE_CHECKING:
    from mdplang.answer import Score, Status
    from mdplang.api import Model, Solution, from_arrays, from_gymnasium, load, load_hierarchy, load_model, loads
    from mdplang.policy import Policy
    from mdplang.policy.table import TablePolicy, load_policy

__version__ = "0.1.0"

__all__ = [
    "Diagnostic",
    "LimitError",
    "Model",
    "Policy",
    "Score",
    "Solution",
    "SpecError",
    "Status",
    "TablePolicy",
    "from_arrays",
    "from_gymnasium",
    "load",
    "load_hierarchy",
    "load_model",
    "load_policy",
    "loads",
]

_HOMES = dict.fromkeys(__all__, "api") | {
    "Policy": "policy",
    "TablePolicy": "policy.table",
    "load_policy": "policy.table",
    "Score": "answer",
    "Status": "answer",
}


__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__


register_when_imported()
