"""Study any program: multithreading off and on, scaling, tuning, pictures and the papers."""

from typing import TYPE_CHECKING

__all__ = [
    "Claim",
    "Curve",
    "Figure",
    "Reproduction",
    "calibrate",
    "compare",
    "machines",
    "record",
    "reproduce",
    "scale",
    "scan",
    "tune",
]

if TYPE_CHECKING:
    from canopy.study.calibration.host import calibrate
    from canopy.study.catalogue import machines
    from canopy.study.comparison import compare
    from canopy.study.recording import record
    from canopy.study.reproduction import Claim, Curve, Figure, Reproduction, reproduce
    from canopy.study.scaling import scale, scan
    from canopy.study.tuning.search import tune
else:  # running a program needs none of them
    from _canopy import lazy as _lazy

    __getattr__, __dir__ = _lazy.on_first_use(
        globals(),
        __name__,
        {
            "calibration.host": "calibrate",
            "catalogue": "machines",
            "comparison": "compare",
            "recording": "record",
            "reproduction": "Claim Curve Figure Reproduction reproduce",
            "scaling": "scale scan",
            "tuning.search": "tune",
        },
    )
