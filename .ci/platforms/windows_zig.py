"""Stands in for `python -m ziglang` under Wine, and passes the command to Linux's build of Zig.

zig.exe needs file locks that Wine lacks. The same version for Linux, which LINUX_ZIG names, writes
the same kind of file for Windows.
"""

import _winapi
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHELL = "Z:/bin/sh"
# Wine starts a Linux program but cannot wait for it, so the program leaves its results in files.
SCRIPT = 'cd "$1"; to=$2; shift 2; "$@" >"$to/log" 2>&1; echo $? >"$to/s"; mv "$to/s" "$to/status"'


def for_linux(argument: str) -> str:
    """The argument with its paths as Linux knows them. Wine keeps a link to each drive."""
    drives = f"{os.environ['WINEPREFIX']}/dosdevices"
    argument = argument.replace("\\", "/")
    return re.sub(r"([A-Za-z]):/", lambda drive: f"{drives}/{drive[1].lower()}:/", argument)


def main() -> int:
    """Run Zig, print what it says, and return its exit status."""
    with tempfile.TemporaryDirectory() as results:
        arguments = [os.getcwd(), results, os.environ["LINUX_ZIG"], *sys.argv[1:]]
        command = subprocess.list2cmdline(["sh", "-c", SCRIPT, "sh", *map(for_linux, arguments)])
        # `subprocess` would stumble over the handles, which are null for a Linux program.
        _winapi.CreateProcess(SHELL, command, None, None, False, 0, None, None, None)
        status = Path(results, "status")
        while not status.exists():
            time.sleep(0.1)
        sys.stderr.buffer.write(Path(results, "log").read_bytes())
        return int(status.read_bytes())


if __name__ == "__main__":
    sys.exit(main())
