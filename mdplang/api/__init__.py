"""The driver that joins the stages: load a model, solve it, and keep the solution."""

from mdplang.api.loading import from_arrays, from_gymnasium, load, load_hierarchy, load_model, loads
from mdplang.api.model import Model, Solution

__all__ = ["Model", "Solution", "from_arrays", "from_gymnasium", "load", "load_hierarchy", "load_model", "loads"]
