"""Bounds on one probability, proven one epoch at a time, from the highest count down.

A run changes its epoch finitely often. So if the Bellman inequalities hold in each epoch, with its exits worth what was
proven for the later ones, they hold for the whole model.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdplang.answer import Answer, Status
from mdplang.checker.bellman import Bound, proven_lower, proven_upper
from mdplang.checker.induction import at_start
from mdplang.checker.scoring import blank_figure
from mdplang.interval import NEGLIGIBLE
from mdplang.language import ir
from mdplang.mdp import Floats, Indices
from mdplang.problem.definition import wants_more
from mdplang.problem.epochs import Epochs


class EpochBounds:
    """On the probability of this verdict, signed so that more is better. Floats are more accurate if it is small."""

    def __init__(self, epochs: Epochs, verdict: bool) -> None:
        self._epochs, self._verdict = epochs, verdict
        self.sign = 1.0 if wants_more(epochs.question) == verdict else -1.0
        self.endless = self.sign * (epochs.monitor.for_ever(0) == verdict) + 0.0
        self._proven: dict[int, tuple[Floats, Floats]] = {}

    def solve(self, count: int, propose: Callable[[tuple[Floats, Floats]], tuple[Bound, Bound]]) -> Indices | None:
        """`propose` is given the least and the most that each terminal state is worth. Returns its policy.

        A claim that is false, or is about another problem, proves only that a probability lies in [0, 1].
        """
        epochs, (least, most) = self._epochs, (finals := self._finals(count))
        mdp, (lower, upper) = epochs[count].mdp, propose(finals)
        self._proven[count] = (
            np.maximum(proven_lower(lower, mdp, least, self.endless), min(self.sign, 0.0)),
            np.minimum(proven_upper(upper, mdp, most, self.endless), max(self.sign, 0.0)),
        )
        for beyond in [each for each in self._proven if each >= count + max(epochs.greatest_cost, 1)]:
            del self._proven[beyond]
        return lower.policy

    def _finals(self, count: int) -> tuple[Floats, Floats]:
        epoch = self._epochs[count]
        lower, upper = finals = np.empty((2, epoch.mdp.state_count))
        finals[:, : len(epoch.holds)] = self.sign * (epoch.holds == self._verdict) + 0.0
        for later, exits, originals in self._epochs.exits(count):
            if later in self._proven:
                for final, values in zip((lower, upper), self._proven[later], strict=True):
                    final[exits] = values.take(originals)
            else:
                lower[exits], upper[exits] = min(self.sign, 0.0), max(self.sign, 0.0)
        finals.setflags(write=False)
        return finals[0], finals[1]

    def answer(self, tolerance: float) -> Answer:
        """For the policy of the lower bounds."""
        epochs, question = self._epochs, self._epochs.question
        first = epochs.counter.first
        own = at_start(epochs[first].mdp, *self._proven[first]).times(self.sign).clipped(0.0, 1.0)
        is_close = own.width <= tolerance * max(min(own.lower, 1 - own.upper), NEGLIGIBLE)
        stated, complement = (own, own.complement()) if self._verdict else (own.complement(), own)
        figure = replace(
            blank_figure(question), estimate=stated.estimate, bounds=stated.bounds, complement_bounds=complement.bounds
        )
        note = f"the bounds on `{question.name}` hold, but could not be brought within the tolerance"
        answer = Answer(Status.OPTIMAL, 0.0, (0.0, 0.0), tolerance=tolerance)
        if not is_close:
            answer = replace(answer, status=Status.UNPROVEN, note=note)
        if isinstance(question, ir.Measure):
            return replace(answer, measures={question.name: figure})
        return replace(answer, requirements={question.name: replace(figure, met=is_close)})
