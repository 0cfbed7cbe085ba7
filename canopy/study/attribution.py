"""Say which runs of a study a note is about."""

from collections.abc import Sequence

from canopy.study.loading.program import Run


def attributed(notes: Sequence[str], runs: Sequence[tuple[str, Run]]) -> list[str]:
    """Each run comes with a label, which those with multithreading off and on share."""
    return [_with_owners(note, runs) for note in notes]


def _with_owners(note: str, runs: Sequence[tuple[str, Run]]) -> str:
    has_note: dict[str, dict[bool, bool]] = {}
    for label, run in runs:
        has_note.setdefault(label, {})[run.report.multithreading] = note in run.report.notes
    owners: dict[str, list[str]] = {}
    for label, modes in has_note.items():
        if all(modes.values()):
            owners.setdefault("", []).append(label)
        elif any(modes.values()):
            owners.setdefault(f"multithreading {'on' if modes[True] else 'off'}", []).append(label)
    groups = [
        " and ".join(filter(None, (_listed(labels) if len(labels) < len(has_note) else "", mode)))
        for mode, labels in owners.items()
    ]
    return f"With {'; with '.join(groups)}: {note}" if any(groups) else note


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(f"({x})" if ", " in x and len(labels) > 1 else x for x in labels)
