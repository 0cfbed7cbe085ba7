"""MILC's stock programs, serial and in double precision.

`MILC` names its heat bath, `su3_ora`, and `MILC_FLOW` its `wilson_flow`.
"""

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
FLOW = """prompt 0
nx {0}
ny {0}
nz {0}
nt {0}
reload_serial {file}
{action}
exp_order 8
stepsize {step}
stoptime {time}
forget
"""


def command(variable="MILC"):
    """Empty if the user names none."""
    return shlex.split(os.environ.get(variable, ""))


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


def flow(extent, file, action, step, steps):
    """The seconds of `steps` steps by its own clock, and what it measured before and after each.

    A row has the clover's energy in time and in space; the plaquette and the rectangle, each in
    space and in time, whatever MILC's labels say; and the charge.
    """
    text = FLOW.format(extent, file=file, action=action, step=step, time=steps * step)
    done = subprocess.run(command("MILC_FLOW"), input=text, stdout=subprocess.PIPE, text=True)
    time = re.search(r"^Time to complete flow = (\S+)", done.stdout, re.MULTILINE)
    rows = re.findall(r"^GFLOW: \S+ (.*)", done.stdout, re.MULTILINE)
    if len(rows) != steps + 1 or not time:
        raise RuntimeError(
            f"MILC_FLOW must name a build of wilson_flow, but it printed:\n{done.stdout[-500:]}"
        )
    return float(time[1]), [[float(word) for word in row.split()] for row in rows]
