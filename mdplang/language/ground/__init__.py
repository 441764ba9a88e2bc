"""Syntax tree to `Program`: names, types, constants and unrolling."""
