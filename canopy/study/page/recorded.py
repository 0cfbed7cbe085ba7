"""One recorded run as it stands, which is what its page is made from."""

from typing import NamedTuple

from canopy.job.ledger import Ledger
from canopy.job.report import Report
from canopy.study.tape import Tape


class Recorded(NamedTuple):
    """`label` tells it from the other runs of a page, and is empty if there are none."""

    label: str
    report: Report
    ledger: Ledger
    tape: Tape
