"""QCDOC's notation for folding a torus's axes into application axes, such as `-X45 -Y0123`."""

import re

LETTERS = "TXYZSW"  # the application axes, in their order

_WORD = rf"-([{LETTERS}])([0-9]+)"


def is_remap(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(rf"\s*{_WORD}(\s+{_WORD})*\s*", text))


def folded_axes(text: str, ndim: int) -> tuple[tuple[int, ...], ...]:
    """The physical axes of each application axis. Raises ValueError unless each is used once."""
    words = sorted(re.findall(_WORD, text), key=lambda word: LETTERS.index(word[0]))
    if len(dict(words)) < len(words):
        raise ValueError(f'may have each letter only once, but is "{text}"')
    groups = tuple(tuple(map(int, digits)) for _, digits in words)
    if sorted(axis for group in groups for axis in group) != list(range(ndim)):
        raise ValueError(f'must name each of the axes 0 to {ndim - 1} once, but is "{text}"')
    return groups
