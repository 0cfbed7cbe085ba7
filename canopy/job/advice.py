"""Advise a prediction, to a run that lacks memory, only where the program would make one."""

import contextlib
import weakref
from collections.abc import Iterator

from canopy.base.errors import CanopyError, PredictionError
from canopy.job.job import Job
from canopy.lattice.memory import OR_PREDICT

# What each job's program would ask for before it predicts. None is for what cannot be given.
_conditions: weakref.WeakKeyDictionary[Job, list[str | None]] = weakref.WeakKeyDictionary()


def refuse_prediction(job: Job, reason: str, unless: str | None = None) -> None:
    """Raise `PredictionError` if `job` predicts. `unless`, such as "give --steps", would allow it.

    If a real run then lacks memory, it is advised to predict only on those terms.
    """
    if not isinstance(job, Job):
        raise CanopyError(f"refuse_prediction takes the job first, not {type(job).__name__}.")
    if job.predict:
        remedy = f"{unless[0].upper()}{unless[1:]}, or run" if unless else "Run"
        raise PredictionError(f"{reason}\n{remedy} it without --predict.")
    _conditions.setdefault(job, []).append(unless or None)


@contextlib.contextmanager
def fitted_to(job: Job | None) -> Iterator[None]:
    """Around a program's work on `job`. With None, `--predict` is known not to help."""
    try:
        yield
    except CanopyError as error:
        conditions = [None] if job is None or job.predict else _conditions.get(job, [])
        if conditions and OR_PREDICT in str(error):
            steps = ", ".join(dict.fromkeys(map(str, conditions)))
            advice = f" To time it without its values, {steps}, and add --predict."
            error.args = (str(error).replace(OR_PREDICT, "" if None in conditions else advice),)
        raise
