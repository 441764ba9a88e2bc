"""Algebraic decision diagrams (Bahar and others, 1993): reduced, ordered and shared, with floats as leaves.

A set is a diagram whose leaves are 0 and 1. A variable is known only by its *level*: lower levels are tested first.
"""

from mdplang.diagrams.frozen import LEAF, Classifier, Frozen
from mdplang.diagrams.manager import ADVICE, NODES, Diagram, Manager, Semiring
from mdplang.diagrams.nodes import PRIME

__all__ = ["ADVICE", "LEAF", "NODES", "PRIME", "Classifier", "Diagram", "Frozen", "Manager", "Semiring"]
