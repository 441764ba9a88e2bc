"""From a program to one step function, and from that to sparse arrays.

`generate/` writes the step as Python source. `run/` has the loops that enumerate or sample it, under CPython or Numba.
`generative.py` samples steps, from the step function or from the arrays.
"""

from mdplang.dynamics.arrays import Built, Extent, build
from mdplang.dynamics.dynamics import Dynamics, Row
from mdplang.dynamics.explorer import OUTCOMES, STATES, TRANSITIONS
from mdplang.dynamics.labels import label, reads_action
from mdplang.dynamics.run.sampling import AT_HORIZON, RESTART

__all__ = [
    "AT_HORIZON",
    "OUTCOMES",
    "RESTART",
    "STATES",
    "TRANSITIONS",
    "Built",
    "Dynamics",
    "Extent",
    "Row",
    "build",
    "label",
    "reads_action",
]
