"""Does the README's main job with the installed fastrev, on any system, in a temporary folder.

Run it with the Python that fastrev is installed in. It fails unless the models beat the plainest
alternatives. It needs no extra.
"""

import contextlib
import csv
import json
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fastrev as fr

METRICS = ["ndcg@10", "mse"]
N_USERS = 400
N_GENRES = 10
ITEMS_PER_GENRE = 20
GENRE_OF_ITEM = np.repeat(np.arange(N_GENRES), ITEMS_PER_GENRE)
# How many items a user reviews from their favourite genre, and how many from all the others.
N_FAVOURITES = 12
N_OTHERS = 6


def require(condition: object, problem: str) -> None:
    """End the job with a message, unless the condition holds."""
    if not condition:
        sys.exit(f"The main job failed: {problem}.")


def compare_on_synthetic_reviews() -> None:
    """Run the README's first command. The models that read the text must beat Bias."""
    command = [sys.executable, "-m", "fastrev", "compare", "--synthetic", "--json", "--quiet"]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    errors = {name: row["mse"] for name, row in json.loads(output)["models"].items()}
    print("MSE:", ", ".join(f"{name} {error:.4f}" for name, error in errors.items()))

    require(list(errors) == ["bias", "mf", "hft", "cmle"], "other models were compared")
    require(errors["hft"] < errors["bias"], "HFT is no better than Bias")
    require(errors["cmle"] < errors["bias"], "CMLE is no better than Bias")


def write_reviews(path: Path) -> None:
    """Write reviews by users who each choose one genre more often, and rate it higher."""
    rng = np.random.default_rng(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["user", "item", "rating", "text"])
        for user in range(N_USERS):
            is_favourite = user % N_GENRES == GENRE_OF_ITEM
            favourites = rng.choice(np.flatnonzero(is_favourite), N_FAVOURITES, replace=False)
            others = rng.choice(np.flatnonzero(~is_favourite), N_OTHERS, replace=False)
            for item in rng.permutation([*favourites, *others]):
                rating = rng.integers(4, 6) if is_favourite[item] else rng.integers(1, 4)
                verdict = "wonderful" if is_favourite[item] else "dull"
                # A user's texts must differ, because a split keeps copies of a review together.
                text = f"Volume{item} is a {verdict} story, typical of genre{GENRE_OF_ITEM[item]}"
                writer.writerow([f"user{user}", f"item{item}", rating, text])


def use_blend_on_a_file() -> None:
    """Run the README's Python example, and then save the model and load it."""
    write_reviews(Path("reviews.csv"))

    train, _, test = fr.read("reviews.csv").split(seed=0)
    model = fr.Blend().fit(train)
    lists = model.recommend(["user1"], n=5)
    scores = fr.evaluate(model, test, metrics=METRICS, min_rating=4)

    popular = fr.evaluate(fr.Popular().fit(train), test, metrics=["ndcg@10"], min_rating=4)
    bias = fr.evaluate(fr.Bias().fit(train), test, metrics=["mse"])
    print("For user1:", ", ".join(lists[0]))
    print(f"NDCG@10: blend {scores['ndcg@10']:.4f}, popular {popular['ndcg@10']:.4f}")
    print(f"MSE: blend {scores['mse']:.4f}, bias {bias['mse']:.4f}")
    genres = [GENRE_OF_ITEM[int(item.removeprefix("item"))] for item in lists[0]]
    require(genres == [1] * 5, "user1's list is not five items of their favourite genre")
    require(scores["ndcg@10"] > popular["ndcg@10"], "Blend's lists are no better than Popular's")
    require(scores["mse"] < bias["mse"], "Blend's ratings are no better than Bias's")

    model.save("shop.fastrev")
    loaded = fr.load("shop.fastrev")
    require(np.array_equal(loaded.predict(test), model.predict(test)), "loading changed a rating")
    require(list(loaded.recommend(["user1"], n=5)[0]) == list(lists[0]), "loading changed a list")


def main() -> None:
    """Say what is being tested, and test it."""
    print(f"fastrev {fr.__version__} in {Path(fr.__file__).parent}")
    print(f"Python {platform.python_version()} on {sys.platform}, {platform.machine()}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        compare_on_synthetic_reviews()
        use_blend_on_a_file()
    print("The main job passed.")


if __name__ == "__main__":
    main()
