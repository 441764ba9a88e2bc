"""A language and compiler for Markov decision processes.

Names load when first used, so that a command which needs no arrays does not wait for NumPy.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mdplang.diagnostics import Diagnostic, LimitError, SpecError
from mdplang.lazy import lazy_names
from mdplang.version import __version__ as __version__

if TYPE_CHECKING:
    from mdplang.answer import Score, Status
    from mdplang.api import Model, Solution, from_arrays, from_gymnasium, load, load_hierarchy, load_model, loads
    from mdplang.policy import Policy
    from mdplang.policy.files import load_policy
    from mdplang.policy.table import TablePolicy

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
    "load_policy": "policy.files",
    "Score": "answer",
    "Status": "answer",
}


def _register_environment() -> None:
    """Only once the program has imported Gymnasium, which is slow to load and may not be installed."""
    if sys.modules.get("gymnasium"):
        import_module("mdplang.gym")


def __getattr__(name: str) -> Any:
    _register_environment()
    return lazy_names(__name__, _HOMES)(name)


def __dir__() -> list[str]:
    return __all__


_register_environment()
