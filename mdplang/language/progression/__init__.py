"""Formulas as deterministic monitors. The front end needs them for `met`, and `logic/` for products."""
