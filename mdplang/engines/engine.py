"""What is asked of an engine that does not list the spec's own states."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from mdplang.answer import Answer, Score
from mdplang.interval import Interval
from mdplang.policy import Policy
from mdplang.policy.forms import Option
from mdplang.problem import Question


class Wishes(NamedTuple):
    tolerance: float
    explain: bool | None = False
    refine: bool = True
    deterministic: bool = False


class Engine(ABC):
    name: str

    @property
    @abstractmethod
    def state_count(self) -> int | None:
        """Of the spec's own model, if they could be counted."""

    @abstractmethod
    def solve(self, wishes: Wishes) -> Answer: ...

    def evaluate(self, policy: Policy | Option, tolerance: float) -> Score | None:
        """None if that takes the listed states."""
        return None

    def best(self, question: Question, tolerance: float) -> Interval | None:
        """None if that takes the listed states."""
        return None
