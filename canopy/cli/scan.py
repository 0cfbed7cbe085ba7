"""`canopy scale --scan`: what only the command line can get wrong, and then the study."""

from typing import Any

from canopy import study
from canopy.base.errors import CanopyError
from canopy.cli import output
from canopy.cli.request import Request, with_settings
from canopy.schedule.coalescing import PAPERS
from canopy.study.axes import Target, target_of
from canopy.study.series import Series


def scan(request: Request) -> Series:
    program, given = request.program, request.given
    layouts = given.get("nodes", [None])
    if len(layouts) > 1 or "weak" in given:
        raise CanopyError(
            "--scan takes one count or layout of --nodes, and no --weak.\n"
            "To vary the nodes too, give them as a further scan: --scan nodes=4,16."
        )
    keys = [key for key, _ in given["scan"]]
    for key, _ in given.get("set", []):
        if key in keys:
            raise CanopyError(f"--scan and --set both give {key}. Leave out that --set.")

    job, lists = request.job_settings() | {"nodes": layouts[0]}, []
    targets = [target_of(program, key) for key in keys]
    for target, (_, values) in zip(targets, given["scan"], strict=True):
        if target == (Target.JOB, "machine") and "set" in given:
            values = [with_settings(program.machine(x), given["set"]) for x in values]
        if target == (Target.JOB, "coalescing"):
            _mention_commas(values)
        lists.append(values)
    job["machine"] = (
        given.get("machine") if (Target.JOB, "machine") in targets else request.machine()
    )
    return study.scan(program, request.values, parameter=keys, values=lists, **job)


def _mention_commas(policies: list[Any]) -> None:
    """After --coalescing, these very words would be one policy."""
    is_one = {str(PAPERS), "modern"}.isdisjoint(policies) and not {"+", "["} & {*"".join(policies)}
    names = {text.partition("=")[0] for text in policies}
    if is_one and len(names) == len(policies) > 1 and not any(x.isdigit() or not x for x in names):
        output.notice(
            f"This scans {len(policies)} policies, each alone. "
            f"To have settings together, join them with +, as in {'+'.join(policies[:2])}."
        )
