"""A long table of transitions (state, action, next state, probability, reward) as a spec."""

from mdplang.interop.transitions.reading import Transitions, read_transitions
from mdplang.interop.transitions.writing import Conversion, write_spec

__all__ = ["Conversion", "Transitions", "read_transitions", "write_spec"]
