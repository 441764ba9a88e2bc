"""The loops that run generated code. Each is written once, for CPython on lists and for Numba on arrays."""
