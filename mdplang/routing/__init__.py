"""Many goals on one model: a hierarchy of options, prepared once.

After Isaza, Szepesvári, Bulitko and Greiner, "Speeding up planning in Markov decision processes via automatically
constructed abstractions" (UAI 2008). `levels.py` holds the method and its guarantee.
"""

from mdplang.routing.hierarchy import Hierarchy, load_hierarchy, prepare
from mdplang.routing.route import Route, Unreachable

__all__ = ["Hierarchy", "Route", "Unreachable", "load_hierarchy", "prepare"]
