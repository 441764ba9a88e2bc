"""A model as a Gymnasium environment, and a toy-text environment as arrays."""

from importlib.util import find_spec
from typing import Any

from mdplang.diagnostics import fault
from mdplang.interop.gym.toy_text import arrays_from_gymnasium
from mdplang.solved import BaseModel

__all__ = ["arrays_from_gymnasium", "to_gymnasium"]


def to_gymnasium(model: BaseModel, *, num_envs: int | None = None, **options: Any) -> Any:
    """An environment, or with `num_envs` a vector environment. `scenario.Options` lists the options."""
    if find_spec("gymnasium") is None:
        raise fault("Gymnasium is not installed", hint='in the project\'s folder, run: pip install ".[gym]"')
    from mdplang.interop.gym.single import SpecEnv
    from mdplang.interop.gym.vector import SpecVectorEnv

    return SpecEnv(model=model, **options) if num_envs is None else SpecVectorEnv(num_envs, model=model, **options)
