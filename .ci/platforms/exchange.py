"""Shows that a model file means the same on another platform.

    python exchange.py write FOLDER    on one platform
    python exchange.py check FOLDER    on another

`write` fits every model and recipe on generated reviews, and saves each with its predictions and
lists. `check` loads the files and compares. Both name the models that they leave out for want of
an extra.
"""

import argparse
import json
import platform
import sys
from pathlib import Path
from typing import Any

import numpy as np

import fastrev as fr
from fastrev.core.recipes import RECIPES
from fastrev.core.registry import MODELS

# The weights are the same bits everywhere, so only the rounding of float32 sums may differ.
TOLERANCE = 1e-4
N_USERS = 30
N_ITEMS = 20
N_LISTS = 5


def generated_reviews() -> fr.Reviews:
    """A few short reviews, with ids that only the right text encoding keeps whole."""
    reviews = fr.synthetic_reviews(400, N_USERS, N_ITEMS, words_per_review=8, seed=0)
    users = "é " + reviews.users
    items = "本 " + reviews.items
    times = 1_500_000_000 + 86_400 * np.arange(len(reviews))
    return fr.Reviews.from_arrays(users, items, reviews.ratings, reviews.texts, times=times)


def brief_model(kind: type[fr.Model]) -> fr.Model:
    """A model that fits in a moment, with no clipping to hide a difference."""
    settings = {"epochs": 2} if kind.iterative else {}
    if kind.predicts_ratings:
        settings["clip"] = False
    return kind(**settings)


def answers_of(model: fr.Model, pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """A model's predictions for these pairs, and its scored lists for the first few users."""
    users = [user for user, _ in pairs[:N_LISTS]]
    rankings = model.recommend(users, n=N_ITEMS, unknown="ignore")
    lists = [
        dict(zip(items, scores[: len(items)].tolist(), strict=True))
        for items, scores in zip(rankings, rankings.scores, strict=True)
    ]
    predictions = model.predict(pairs, unknown="ignore").tolist() if model.predicts_ratings else []
    return {"predictions": predictions, "lists": lists}


def largest_difference(found: dict[str, Any], expected: dict[str, Any]) -> float:
    """How far apart two sets of answers are. Items of equal score may change places."""
    differences = [np.subtract(found["predictions"], expected["predictions"])]
    for ours, theirs in zip(found["lists"], expected["lists"], strict=True):
        if ours.keys() != theirs.keys():
            return np.inf
        by_item = [ours[item] - theirs[item] for item in theirs]
        by_rank = np.subtract(list(ours.values()), list(theirs.values()))
        differences += [by_item, by_rank]
    return float(np.abs(np.concatenate(differences)).max())


def write(folder: Path) -> None:
    """Save every model that can be fitted here, and what each one answers."""
    folder.mkdir(parents=True, exist_ok=True)
    train, _, test = generated_reviews().split(seed=0)
    pairs = [("nobody", train.items[0]), *zip(test.users, test.items, strict=True)]
    pairs.append((train.users[0], "nothing"))
    answers = {}
    for name, kind in (MODELS | RECIPES).items():
        try:
            model = brief_model(kind).fit(train)
        except fr.MissingExtraError:
            print(f"{name}: left out, since it needs an extra")
            continue
        model.save(folder / f"{name}.fastrev")
        answers[name] = answers_of(model, pairs)
    record = {"platform": this_platform(), "pairs": pairs, "answers": answers}
    (folder / "expected.json").write_text(json.dumps(record), encoding="utf-8")
    print(f"Wrote {len(answers)} models on {this_platform()}.")


def check(folder: Path) -> None:
    """Load the saved models, and exit with an error unless each answers as it did."""
    record = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    pairs = [tuple(pair) for pair in record["pairs"]]
    agreements = []
    for name, expected in record["answers"].items():
        try:
            model = fr.load(folder / f"{name}.fastrev")
        except fr.MissingExtraError:
            print(f"{name}: left out, since it needs an extra")
            continue
        difference = largest_difference(answers_of(model, pairs), expected)
        agreements.append(difference <= TOLERANCE)
        print(f"{name}: {'agrees' if agreements[-1] else 'DIFFERS'}, within {difference:.1e}")
    print(
        f"{sum(agreements)} of {len(agreements)} models from {record['platform']} "
        f"answer the same on {this_platform()}."
    )
    if not agreements or not all(agreements):
        sys.exit(1)


def this_platform() -> str:
    """The operating system and the processor, such as "Linux aarch64"."""
    return f"{platform.system()} {platform.machine()}"


def main() -> None:
    """Run the action that the command line names."""
    actions = {"write": write, "check": check}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    actions[arguments.action](arguments.folder)


if __name__ == "__main__":
    main()
