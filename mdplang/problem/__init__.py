"""What is asked of a model: the criterion, the objectives and the constraints."""

from mdplang.problem.definition import Problem, Question, conditions_of

__all__ = ["Problem", "Question", "conditions_of"]
