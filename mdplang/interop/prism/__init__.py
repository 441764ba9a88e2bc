"""From PRISM's language to a spec: parse, check, compose the modules into actions, and translate one property."""

from mdplang.interop.prism.conversion import Conversion, convert

__all__ = ["Conversion", "convert"]
