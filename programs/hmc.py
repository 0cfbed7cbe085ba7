"""Pure SU(3) gauge theory with the Wilson action, by hybrid Monte Carlo."""

import math
from pathlib import Path
from typing import Any

import canopy
from programs.common import ranks
from programs.qcd import autocorrelation, dynamics, links, sampling
from programs.qcd.chain import Algorithm, Chain

MACHINE = "acpmaps"

DEFAULTS = {"beta": 6.0, "warmup": 50, "trajectories": 100, "steps": 12, "length": 1.0}
HMC = Algorithm(
    "hmc", "hybrid Monte Carlo", "trajectory", "trajectories", DEFAULTS | {"precision": "double"}
)
LOW_ACCEPTANCE = 0.2


def main(
    job: canopy.Job,
    *,
    lattice: tuple[int, ...] | None = None,
    beta: float | None = None,
    start: str | None = None,
    warmup: int | None = None,
    trajectories: int | None = None,
    steps: int | None = None,
    length: float | None = None,
    save: Path | None = None,
    plot: Path | None = None,
    checkpoint: Path | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Generate SU(3) gauge fields by hybrid Monte Carlo, with Omelyan's integrator.

    Args:
        lattice: The extents x, y, z, t; by default 8x8x8x8, or those of the start file.
        beta: The coupling, 6.0 by default.
        start: cold, hot, or a gauge file; cold by default.
        warmup: Trajectories that the averages leave out, 50 by default.
        trajectories: Trajectories that are averaged, 100 by default.
        steps: Of the integrator in a trajectory, 12 by default. Larger lattices need more.
        length: Of a trajectory, 1 by default.
        save: Write the last field: as ILDG if the name ends in .ildg or .lime, or else as NERSC.
        plot: Draw the history of the plaquette and of the Polyakov loop.
        checkpoint: Save the chain in this file as it goes.
        resume: Continue the checkpoint's chain. Options that are left out keep their saved values.
    """
    given: dict[str, Any] = {"lattice": lattice, "beta": beta, "start": start, "warmup": warmup}
    given |= {"trajectories": trajectories, "steps": steps, "length": length}
    sampling.at_least(1, steps=steps)
    if length is not None and not 0 < length < math.inf:
        raise canopy.CanopyError(f"length must be a positive number, not {length}.")
    run = sampling.Run(job, HMC, given, save, plot, checkpoint, resume)
    chain, settings = run.chain, run.chain.settings
    hmc = dynamics.HybridMonteCarlo(job, chain.links, settings["beta"])

    def update() -> dict[str, Any]:
        change, accepted = hmc.trajectory(settings["length"], settings["steps"])
        return {"energy_changes": change, "accepted": accepted}

    run.start()
    if not len(chain):
        job.sweep(links.reunitarize, chain.links)  # a file may hold them in single precision
        if settings["start"] == "cold" and not job.predict:
            hmc.melt()
    result = run.finish(update)
    return {} if job.predict else result | _exactness(job, chain)


def _exactness(job: canopy.Job, chain: Chain) -> dict[str, Any]:
    accepted = chain.kept("accepted")
    weight = autocorrelation.estimate(dynamics.weight(chain.kept("energy_changes")))
    if accepted.mean() < LOW_ACCEPTANCE:
        ranks.notice(
            job,
            f"Only {accepted.sum()} of {len(accepted)} trajectories were accepted, so the averages "
            f"mean little. Start a chain with more --steps than {chain.settings['steps']}.",
        )
    return {
        "acceptance": float(accepted.mean()),
        "exp_minus_dh": weight.mean,
        "exp_minus_dh_error": weight.error,
    }
