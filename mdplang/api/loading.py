"""The ways to get a model: from a spec, from arrays, from an environment or from a file."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from mdplang import language
from mdplang.api.model import Model
from mdplang.storage import PathLike

if TYPE_CHECKING:
    from mdplang.routing import Hierarchy


def load(path: PathLike, /, **params: Any) -> Model:
    """Read and check a spec. Keyword arguments replace its params. No state is enumerated until one is needed."""
    return Model(language.read_program(path, params), spec=os.fspath(path))


def loads(text: str, /, **params: Any) -> Model:
    """`load` for a spec's text. Its imports and maps are relative to the current folder."""
    return Model(language.parse_program(text, params))


def from_arrays(P: Any, R: Any, discount: float = 1.0, **options: Any) -> Model:
    """A model with one variable, `state`, from arrays in any layout of pymdptoolbox or QuantEcon.

    The options are those of `mdplang.interop.arrays.read_arrays`: `horizon`, `start`, `actions`, `labels`, `costs`,
    `available`, `s_indices`, `a_indices`, `states_first` and `criterion`.
    """
    from mdplang.interop.arrays import read_arrays

    return Model(*read_arrays(P, R, discount, **options))


def from_gymnasium(env: Any, discount: float | None = None, **options: Any) -> Model:
    """The model of a toy-text environment, read from its `P` and compared with a sample of its steps.

    Its time limit is the horizon, unless a `discount`, a `horizon` or a `criterion` is given.
    The options are those of `from_arrays`.
    """
    from mdplang.interop.gym import arrays_from_gymnasium

    return from_arrays(**arrays_from_gymnasium(env, options if discount is None else options | {"discount": discount}))


def load_model(path: PathLike) -> Model:
    """Read a `model.npz`."""
    from mdplang.interop.archive import read_model

    return Model(*read_model(path))


def load_hierarchy(path: PathLike) -> Hierarchy:
    """Read what `model.hierarchy().save` wrote."""
    from mdplang import routing

    return routing.load_hierarchy(path)
