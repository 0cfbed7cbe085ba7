"""Grid, through a driver of the user's that `GRID` names.

Grid's own benchmarks fix their links, their mass and their number of calls, so they can neither
take turns nor have their answers compared. The driver is started as

    $GRID EXTENT PRECISION KAPPA LINKS SOURCE RESULT

The lattice is EXTENT⁴ and periodic, and PRECISION is `double` or `single`. The last three are files
of complex numbers of that precision, in the host's byte order and C order: the links as
`[x, y, z, t, mu, row, column]`, and the spinors as `[x, y, z, t, spin, colour]`. H and M = 1 − κH
are those of `programs/qcd/wilson.py`, whose γx and γz have the other sign than Grid's.

The driver answers each line of its input with one line, `SECONDS COUNT`, and ends with its input.

| Request | Work | Seconds | Count |
|---|---|---|---|
| `hop N` | H source onto the even sites, N times | of all | N |
| `iterate N` | N + 1 iterations of red-black CG | from the first one's end to the last one's | N |
| `solve T` | M result = source, by that CG from 0 to the tolerance T | of all | the iterations |
| `save 0` | Write the last work's result to RESULT | any | any |

Only `hop` and `save` are asked for in single precision.
"""

import contextlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np


class Driver:
    """A running driver, which holds one gauge field and one source."""

    def __init__(self, process, result, source):
        self._process, self._result, self._source = process, result, source

    def ask(self, work, number):
        """Its seconds and its count."""
        print(work, number, file=self._process.stdin, flush=True)
        match self._process.stdout.readline().split():
            case [seconds, count]:
                return float(seconds), int(count)
            case words:
                raise RuntimeError(
                    f"GRID answered `{work} {number}` with {' '.join(words)!r}, not with seconds "
                    f"and a count. {__file__} says what it must do."
                )

    def timer(self, work, count):
        """For one hop or iteration, as the mean of `count` in a row."""
        return lambda: self.ask(work, count)[0] / count

    def result(self):
        self.ask("save", 0)
        return np.fromfile(self._result, self._source.dtype).reshape(self._source.shape)


@contextlib.contextmanager
def started(links, source, kappa):
    """A `Driver`, or `None` if the user names none."""
    if not (command := shlex.split(os.environ.get("GRID", ""))):
        yield None
        return
    precision = "double" if links.dtype == np.complex128 else "single"
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("links", "source", "result")]
        links.tofile(files[0])
        source.tofile(files[1])
        line, pipe = [*command, str(len(links)), precision, str(kappa), *files], subprocess.PIPE
        with subprocess.Popen(line, stdin=pipe, stdout=pipe, text=True) as process:
            yield Driver(process, files[2], source)
