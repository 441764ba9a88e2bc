"""A built model with the questions that are asked of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mdplang.dynamics import Built
from mdplang.language import ir
from mdplang.logic import atoms_of
from mdplang.mdp import Label, Mdp
from mdplang.mdp.states import StateTable

Question = ir.Requirement | ir.Measure


@dataclass(frozen=True, eq=False)
class Problem:
    program: ir.Program
    built: Built
    label: Callable[[ir.Expr], Label]

    @property
    def mdp(self) -> Mdp:
        return self.built.mdp

    @property
    def states(self) -> StateTable:
        return self.built.states

    @property
    def requirements(self) -> tuple[ir.Requirement, ...]:
        return self.program.requirements

    @property
    def must_end(self) -> bool:
        """With neither a discount nor a horizon, only policies that surely end count."""
        return self.mdp.discount == 1 and self.mdp.horizon is None


def conditions_of(program: ir.Program) -> tuple[ir.Expr, ...]:
    """The atoms of every requirement and measure."""
    subjects = (question.subject for question in program.questions)
    formulas = (subject for subject in subjects if not isinstance(subject, ir.Total))
    return tuple(dict.fromkeys(atom.condition for formula in formulas for atom in atoms_of(formula)))


def kind_of(question: Question) -> Literal["probability", "total"]:
    return "total" if isinstance(question.subject, ir.Total) else "probability"


def wants_more(question: Question) -> bool:
    if isinstance(question, ir.Measure):
        return kind_of(question) == "probability"
    return question.relation in (">=", "max")


def is_certain(question: Question) -> bool:
    """Whether it allows no risk at all."""
    if isinstance(question, ir.Measure) or kind_of(question) == "total":
        return False
    return question.threshold == (1 if wants_more(question) else 0)
