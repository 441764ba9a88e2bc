"""Specs and their outputs on disk, as compiling, testing and sweeps share them. Nothing here prints."""
