"""Shows that a change to the code changes no bit of any model's results on this machine.

    python tests/pinning.py record FILE [--data REVIEWS] [MODEL ...]    before the change
    python tests/pinning.py check FILE [--data REVIEWS] [MODEL ...]     after it

Without `--data` it runs on generated reviews, under every instruction set of the processor.
"""

import argparse
import hashlib
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from quick_models import RATING_MODELS, quick
from safetensors.numpy import load_file

import fastrev as fr
from fastrev._kernels.common import cpu


def fixed_reviews():
    """Generated reviews, in which every twentieth has a twin under another item."""
    reviews = fr.synthetic_reviews(1500, 80, 60, words_per_review=12, seed=0)
    twins = reviews.take(np.arange(0, len(reviews), 20))
    return fr.Reviews.from_arrays(
        np.r_[reviews.users, twins.users],
        np.r_[reviews.items, twins.items + " in red"],
        np.r_[reviews.ratings, twins.ratings],
        np.r_[reviews.texts, twins.texts],
    )


def with_new_ids(reviews):
    """The same rows, with new users in a third of them and new items in a quarter."""
    users = reviews.users.copy()
    items = reviews.items.copy()
    users[::3] = "new " + users[::3]
    items[::4] = "new " + items[::4]
    return fr.Reviews.from_arrays(users, items, reviews.ratings, reviews.texts)


def digest(values):
    array = np.asarray(values)
    content = repr(array.tolist()).encode() if array.dtype.kind in "OU" else array.tobytes()
    return hashlib.sha256(f"{array.dtype} {array.shape}".encode() + content).hexdigest()[:16]


def uses_of(model, rows):
    """What a fitted model predicts, recommends and stores."""
    recommended = model.recommend(["nobody", *rows.users[:5]], 5)
    similar = model.similar_items(model.item_ids_[-5:], 5)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        stored = load_file(Path(folder, "model"))
        loaded = fr.load(Path(folder, "model"))
    return {
        "predictions": model.predict(rows),
        "predictions after loading": loaded.predict(rows),
        "recommended items": recommended.items,
        "recommended scores": recommended.scores,
        "similar items": similar.items,
        "similar scores": similar.scores,
        **{f"file entry {key}": array for key, array in stored.items()},
    }


def digests_of(name, reviews):
    train, validation, test = reviews.split(seed=0)
    newcomers = with_new_ids(test)
    results = {}
    for stage, held_out in ("without validation", None), ("with validation", validation):
        model = quick(name).fit(train, validation=held_out)
        results[f"{stage}: history"] = [repr(epoch[:3]) for epoch in model.history_]
        results |= {f"{stage}: {use}": x for use, x in uses_of(model, newcomers).items()}
    model.fold_in(newcomers)
    results |= {f"after fold-in: {use}": x for use, x in uses_of(model, newcomers).items()}
    return {label: digest(values) for label, values in results.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "check"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--data", help="a file of reviews, in place of the generated ones")
    parser.add_argument("models", nargs="*", default=RATING_MODELS)
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore", fr.UnknownIdWarning)

    reviews = fr.read(arguments.data) if arguments.data else fixed_reviews()
    found = {}
    for instruction_set in [cpu.selected()] if arguments.data else cpu.available():
        cpu.select(instruction_set)
        for name in arguments.models:
            found[f"{name}, {instruction_set}"] = digests_of(name, reviews)
    if arguments.action == "record":
        arguments.file.write_text(json.dumps(found, indent=1))
        return
    recorded = json.loads(arguments.file.read_text())
    n_changed = 0
    for run, digests in found.items():
        changed = sorted({label for label, _ in digests.items() ^ recorded[run].items()})
        n_changed += bool(changed)
        if changed:
            print(f"{run}: {len(changed)} results changed, such as {changed[:3]}")
    print(f"{len(found) - n_changed} of {len(found)} runs are identical.")
    sys.exit(n_changed > 0)


if __name__ == "__main__":
    main()
