"""What is asked of a model."""

from mdplang.problem.definition import Problem, Question, conditions_of

__all__ = ["Problem", "Question", "conditions_of"]
