"""SU(3) gauge configurations on disk: NERSC, ILDG, SciDAC, MILC and openQCD."""

from programs.formats.gauge.reader import GaugeFile, open_gauge
from programs.formats.gauge.writer import write_gauge

__all__ = ["GaugeFile", "open_gauge", "write_gauge"]
