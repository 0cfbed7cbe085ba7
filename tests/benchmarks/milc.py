"""MILC's heat bath: its stock `su3_ora`, serial and in double precision, which `MILC` names."""

import os
import re
import shlex
import subprocess

WARM_UP = 20  # sweeps, which are not timed
HEADER = "prompt 0\nnx {0}\nny {0}\nnz {0}\nnt {0}\niseed 1\n"
STAGE = """
warms {warms}
trajecs {measured}
traj_between_meas 1
beta {beta}
steps_per_trajectory 0
qhb_steps {sweeps}
{start}
no_gauge_fix
forget
"""


def command():
    """Empty if the user names none."""
    return shlex.split(os.environ.get("MILC", ""))


def heat_bath(extent, beta, sweeps):
    """The mean seconds of `sweeps` sweeps by its own clock, and then the plaquette.

    They are one trajectory, so it reunitarizes once, and measures nothing.
    """
    stages = [
        STAGE.format(beta=beta, start="fresh", warms=1, measured=0, sweeps=WARM_UP),
        STAGE.format(beta=beta, start="continue", warms=1, measured=0, sweeps=sweeps),
        STAGE.format(beta=beta, start="continue", warms=0, measured=1, sweeps=1),
    ]
    text = HEADER.format(extent) + "".join(stages)
    output = subprocess.run(command(), input=text, stdout=subprocess.PIPE, text=True).stdout
    times = re.findall(r"^Time = (\S+) seconds", output, re.MULTILINE)
    plaquettes = re.search(r"^GMES \S+ \S+ \S+ (\S+) (\S+)", output, re.MULTILINE)
    if len(times) != len(stages) or not plaquettes:
        raise RuntimeError(f"MILC must name a build of su3_ora, but it printed:\n{output[-500:]}")
    return float(times[1]) / sweeps, sum(map(float, plaquettes.groups())) / 6
