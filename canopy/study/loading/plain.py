"""Whatever a program returns, as data that strict JSON can hold."""

import dataclasses
import math
from collections.abc import Mapping, Sequence, Set
from typing import Any

import attrs
import numpy as np

from canopy.base.unknown import Unknown


def plain(value: Any) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, Unknown):
        return None
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return "NaN"
        return float(value) if math.isfinite(value) else "-" * bool(value < 0) + "Infinity"
    if isinstance(value, complex | np.complexfloating):
        return {"real": plain(value.real), "imag": plain(value.imag)}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes):
        return [plain(item) for item in value]
    if isinstance(value, type):
        return str(value)
    if hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if dataclasses.is_dataclass(value):
        return plain({x.name: getattr(value, x.name) for x in dataclasses.fields(value)})
    if attrs.has(type(value)):
        return plain(attrs.asdict(value, recurse=False))
    return str(value)
