"""Estimates of long-run averages by replication and deletion: each run's mean, without its warm-up."""

import numpy as np

from mdplang.dynamics.generative import Actions
from mdplang.language import ir
from mdplang.language.evaluate import evaluate
from mdplang.mdp import Floats, Indices
from mdplang.mdp.states import StateTable


class Averages:
    """Each array has an entry for each run, which is a sum until that run stops."""

    def __init__(self, program: ir.Program, count: int, warm_up: int) -> None:
        self.warm_up, self._expressions, self._paid = warm_up, program.averaged, 1 + len(program.accounts)
        self._amounts = np.zeros((self._paid + len(self._expressions), count))
        self.rewards = self._amounts[0]
        self.accounts = dict(zip((*program.accounts, *self._expressions), self._amounts[1:], strict=True))

    def add(self, runs: Indices | slice, states: StateTable, actions: Actions, paid: Floats) -> None:
        self._amounts[: self._paid, runs] += paid.T
        for name, expr in self._expressions.items():
            self.accounts[name][runs] += evaluate(expr, states.variables, states.rows, actions)

    def end(self, runs: Indices, states: StateTable) -> None:
        """The last state repeats for ever and for nothing, so these averages are known exactly."""
        self._amounts[:, runs] = 0
        for name, expr in self._expressions.items():
            self.accounts[name][runs] = evaluate(expr, states.variables, states.rows)

    def cut(self, runs: Indices, time: int) -> None:
        self._amounts[:, runs] /= time - self.warm_up
