"""One lap of a closed loop: from its first state until the run is back there."""

from dataclasses import replace

import numpy as np

from mdplang.mdp import Floats, Mdp
from mdplang.planning.score.figures import Interval
from mdplang.solve import evaluate


def lap_total(loop: Mdp, amounts: Floats) -> Interval:
    """The expected sum of what its choices pay. `loop` has one choice for each of its states, and no others."""
    if not amounts.any():
        return Interval.exactly(0.0)
    anchor, returned = int(loop.owners[0]), loop.state_count
    opened = replace(
        loop,
        first_choice=np.append(loop.first_choice, loop.first_choice[-1]),
        successors=np.where(loop.successors == anchor, np.int32(returned), loop.successors),
        rewards=amounts,
        start=(np.arange(returned + 1) == anchor) * 1.0,
        discount=1.0,
    )
    total = evaluate(opened, 1e-12)
    return Interval(float(total.values[anchor]), float(total.lower[anchor]), float(total.upper[anchor]))
