"""Formula to monitor, and the product of monitors with a model."""

from mdplang.language.progression.monitor import Monitor
from mdplang.language.progression.terms import atoms_of
from mdplang.logic.alphabet import Alphabet
from mdplang.logic.memory import Memory, ProductAutomaton
from mdplang.logic.product import Product, Stage, product_with

__all__ = ["Alphabet", "Memory", "Monitor", "Product", "ProductAutomaton", "Stage", "atoms_of", "product_with"]
