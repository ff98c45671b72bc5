"""Times every public operation of every model, at two sizes and on three shapes of data.

    python benchmarks/sweep.py FOLDER [--subjects mf,data] [--shapes dense] [--publish]

FOLDER keeps the generated files and the times, so a run may repeat only a part of the sweep.
"""

import argparse
import itertools
import json
import multiprocessing
import signal
import subprocess
import time
import warnings
from pathlib import Path

from sweep_data import SHAPES, Files
from sweep_operations import DATA, operations
from sweep_page import SIZES, WAYS, page, times_path, write_page

import fastrev as fr
from fastrev.core.registry import MODELS


def give_up(*_):
    raise TimeoutError


def timed(operation, limit):
    """Its seconds, or the reason that it has none."""
    signal.alarm(limit)
    started = time.perf_counter()
    try:
        operation()
        return time.perf_counter() - started
    except TimeoutError:
        return f"over {limit}"
    except fr.FastrevError as error:
        print(f"  refused: {error}")
    except subprocess.CalledProcessError as error:
        if "Traceback" in error.stderr:
            raise RuntimeError(error.stderr) from None
        print(f"  refused: {error.stderr.splitlines()[-1]}")
    finally:
        signal.alarm(0)
    return "none"


def measure(files, subject, through, limit):
    """Time one subject's operations in turn, and store the times."""
    warnings.simplefilter("ignore", fr.FastrevWarning)
    signal.signal(signal.SIGALRM, give_up)
    times = {}
    for label, operation in operations(files, subject, through):
        times[label] = timed(operation, limit)
        if label in ("fit", "train") and isinstance(times[label], str):
            break
    times_path(files, subject, through).write_text(json.dumps(times))
    shown = (f"{label} {x if isinstance(x, str) else round(x, 4)}" for label, x in times.items())
    print(f"{subject}, {files.folder.name}, {through}: {'; '.join(shown)}", flush=True)


def parsed_arguments():
    def names(text):
        return text.split(",") if text else []

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--subjects", type=names, default=[DATA, *MODELS], help="models, or data")
    parser.add_argument("--shapes", type=names, default=SHAPES)
    parser.add_argument("--rows", type=names, default=SIZES)
    parser.add_argument("--through", type=names, default=WAYS)
    parser.add_argument("--limit", type=int, default=300, help="seconds for one operation")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/sweep.md")
    return parser.parse_args()


def main():
    chosen = parsed_arguments()
    for shape, n_rows in itertools.product(chosen.shapes, chosen.rows):
        files = Files(chosen.folder, shape, int(n_rows))
        files.write()
        for subject, through in itertools.product(chosen.subjects, chosen.through):
            # A process of its own, so that no subject gains from what another loaded or cached.
            process = multiprocessing.get_context("spawn").Process(
                target=measure, args=(files, subject, through, chosen.limit)
            )
            process.start()
            process.join()
            if process.exitcode:
                raise SystemExit(f"{subject} failed on {files.folder.name}.")
    if chosen.publish:
        write_page(page(chosen.folder))


if __name__ == "__main__":
    main()
