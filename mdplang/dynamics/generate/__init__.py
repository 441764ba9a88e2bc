"""From a program to the Python source of its step, and the data that the source reads."""

from mdplang.dynamics.generate.step import Code, generate

__all__ = ["Code", "generate"]
