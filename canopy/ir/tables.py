"""The tables through which a kernel follows addresses, and in which it leaves its logs.

A field's *rows* are an array `[row, number]`. Row `index + 1` has the site with that C-order index,
and row 0 what lies past an open edge. On ranks an int32 *directory* gives the row for `index + 1`,
or 0 for a site that is missing.

A log has three arrays. The site at position `n` owns the entries `firsts[n]:firsts[n + 1]`, and
drops those that do not fit. An entry has a *word*, which is 0 if it is empty, and a row of values.
"""

from canopy.lattice.box import Ints

KIND_BITS = 16


def kinds_in(words: Ints) -> Ints:
    """-1 for an empty entry."""
    return (words & (1 << KIND_BITS) - 1) - 1


def targets_in(words: Ints) -> Ints:
    return words >> KIND_BITS
