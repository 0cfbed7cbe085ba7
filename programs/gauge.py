"""Check a gauge file, and convert it."""

from pathlib import Path
from typing import Any

import canopy
from programs.common import checks
from programs.qcd import links

MACHINE = "acpmaps"


def main(
    job: canopy.Job, *, file: Path, out: Path | None = None, format: links.Format | None = None
) -> dict[str, Any]:
    """Verify a gauge file's checksum and header, and measure its plaquette and link trace.

    Args:
        file: A NERSC, ILDG, SciDAC, MILC or openQCD file.
        out: Write the field to this file, in the precision that it came in.
        format: Of that file. By default ILDG if its name ends in .ildg or .lime, and else NERSC.
    """
    checks.outputs(job, out=out)
    if out is None and format is not None:
        raise canopy.CanopyError("--format needs --out FILE.")
    u, source = links.load(job, file, "double")
    if out is not None:
        links.save(job, u, out, format, "single" if source.precision == 32 else "double")
    job.reset_report()
    return {
        "format": source.format,
        "lattice": list(source.lattice),
        "precision": source.precision,
        "plaquette": links.plaquette(job, u),
        "link_trace": links.link_trace(job, u),
        "checksum": source.checksum,
    }
