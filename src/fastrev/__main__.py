"""Runs the command line as `python -m fastrev`."""

from fastrev.cli import main

main()
