"""From a program to one step function, and from that to sparse arrays.

`generate/` writes the step as Python source. `run/` has the loops that enumerate or sample it, under CPython or Numba.
"""

from mdplang.dynamics.arrays import Built, build
from mdplang.dynamics.dynamics import Dynamics, Row, Step
from mdplang.dynamics.explorer import OUTCOMES, STATES, TRANSITIONS
from mdplang.dynamics.labels import label, reads_action
from mdplang.dynamics.simulator import RESTART, Simulator

__all__ = [
    "OUTCOMES",
    "RESTART",
    "STATES",
    "TRANSITIONS",
    "Built",
    "Dynamics",
    "Row",
    "Simulator",
    "Step",
    "build",
    "label",
    "reads_action",
]
