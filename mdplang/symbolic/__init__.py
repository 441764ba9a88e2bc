"""From a program to decision diagrams, without listing its states; and what can be found out on those."""

from mdplang.symbolic.encoding import UnsupportedError
from mdplang.symbolic.model import Rule, SymbolicModel

__all__ = ["Rule", "SymbolicModel", "UnsupportedError"]
