"""Shows that some packages for macOS load only their own libraries and those of the system.

    python macos_libraries.py FOLDER

The folder holds installed or unpacked wheels. This runs on any system that has `llvm-objdump`.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

SYSTEM_FOLDERS = "/usr/lib/", "/System/Library/"
# In the listing of a binary's load commands: a library that it needs, and a folder to look in.
LIBRARY = re.compile(r"cmd LC_(?:LOAD|REEXPORT)_DYLIB\n.*\n +name (.+) \(offset")
SEARCH_PATH = re.compile(r"cmd LC_RPATH\n.*\n +path (.+) \(offset")


def missing_libraries(binary: Path) -> list[str]:
    """The libraries that a binary needs, and would not find on a Mac with nothing installed."""
    command = ["llvm-objdump", "--macho", "--arch=arm64", "--private-headers", str(binary)]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    if "ARM64" not in listing:
        sys.exit(f"{binary} is not for macOS on arm64.")
    search_paths = SEARCH_PATH.findall(listing)
    missing = []
    for library in LIBRARY.findall(listing):
        places = [library, *(library.replace("@rpath", folder) for folder in search_paths)]
        if not any(is_on_every_mac(place, binary) for place in places):
            missing.append(library)
    return missing


def is_on_every_mac(place: str, binary: Path) -> bool:
    """Whether this is part of macOS, or a file that was installed with the binary."""
    if place.startswith("@loader_path"):
        return Path(place.replace("@loader_path", str(binary.parent))).is_file()
    return place.startswith(SYSTEM_FOLDERS)


def main() -> None:
    """Check every extension module and library in the folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    binaries = sorted([*folder.rglob("*.so"), *folder.rglob("*.dylib")])
    if not binaries:
        sys.exit(f"There is no binary in {folder}.")
    problems = [
        f"{binary} needs {library}." for binary in binaries for library in missing_libraries(binary)
    ]
    if problems:
        sys.exit("\n".join(problems))
    print(f"All {len(binaries)} binaries load only their own libraries and those of macOS.")


if __name__ == "__main__":
    main()
