"""Text files, as editors and spreadsheets save them."""

import io
import json
from typing import Any, TextIO


def open_text(file: Any, errors: str = "strict") -> TextIO:
    """The text of a buffered binary file: UTF-8, or UTF-16 or UTF-32 as its first bytes show.

    Every kind of line end reads as "\\n". `errors` is as for `open`.
    """
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors)
