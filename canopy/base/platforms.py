"""Refuse, on being imported, a system that lacks the POSIX calls that the runtime needs."""

import os
import sys

_WINDOWS = (
    "Windows is not supported. Run Canopy in WSL, the Windows Subsystem for Linux: "
    "`wsl --install` sets it up."
)


def _is_the_command() -> bool:
    """Python imports the package before any of the command's own code can catch an error."""
    started = sys.argv[0] if sys.argv else ""
    if started == "-m":
        started = sys.orig_argv[-len(sys.argv)]
    return os.path.basename(started).lower() in ("canopy", "-mcanopy", "canopy.exe")


if sys.platform == "win32":
    if _is_the_command():
        print(f"canopy: {_WINDOWS}", file=sys.stderr)
        sys.exit(2)
    raise ImportError(_WINDOWS)
