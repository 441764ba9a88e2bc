"""Arrays as compressed text in a page. `scripts/data.js` reads them back."""

import json
import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from mdplang.mdp import Floats

_MANTISSA_BITS = 52


def to_script_json(data: Any) -> Markup:
    """Without a `<`, no text in it can end the script element that holds it."""
    return Markup(json.dumps(data, default=_pack, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


def rounded(values: Floats, digits: int) -> Floats:
    """Without the bits beyond that many decimal digits, which are noise that does not compress."""
    dropped = _MANTISSA_BITS - int(digits * 10 / 3) - 3
    return (values.view(np.int64) + (1 << dropped - 1) >> dropped << dropped).view(np.float64)


def dictionary_coded(values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """For many numbers of which few differ."""
    distinct = np.unique(values)
    return {"distinct": distinct, "codes": distinct.searchsorted(values)}


def _pack(array: NDArray[Any]) -> dict[str, str]:
    """All the first bytes, then all the second, each as its change from the one before: smooth data becomes zeros."""
    dtype = _smallest_dtype(array)
    planes = np.ascontiguousarray(array, dtype.newbyteorder("<")).view(np.uint8).reshape(-1, dtype.itemsize).T.ravel()
    changes = np.diff(planes, prepend=np.uint8(0))
    return {"dtype": dtype.name, "packed": b64encode(zlib.compress(changes.data, 1)).decode()}


def _smallest_dtype(array: NDArray[Any]) -> np.dtype[Any]:
    if array.dtype.kind != "f":
        reach = max(int(array.max(initial=0)), -1 - int(array.min(initial=0)))
        if reach < 2**31:
            return np.min_scalar_type(-1 - reach)
    return np.dtype(np.float64)
