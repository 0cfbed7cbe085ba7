"""The numbers around a task are constants of its traces, until they have been seen to change."""

from typing import Any

import numpy as np

MAX_FOLDED_ARRAY = 1024  # a larger array is read at run time, not built into the code

History = dict[str, Any]  # by the way to a number: its first content, or None once it has changed


def has_changed(history: History, label: str, value: Any) -> bool:
    """Note a number's value, and tell whether it has ever had another."""
    content = value if type(value) is int else np.asarray(value).tobytes()
    if history.setdefault(label, content) != content:
        history[label] = None
    return history[label] is None
