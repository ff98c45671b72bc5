"""Does the gain of HFT over Bias in Sachdeva & McAuley's Table 1 come from their Bias?

    FASTREV_DATA=FOLDER PYTHONPATH=tests python benchmarks/bias_question.py [PART ...]

Each figure is the share of the paper's Bias's test MSE that another model saves, in percent, with
a 95% interval from the spread over items. The paper's Bias has its weight decay and its epoch
chosen on validation rows. No prediction is clipped. docs/results.md discusses the tables.
"""

import argparse
from collections import defaultdict

import numpy as np
from bias_question_sets import (
    BATCH_SIZE,
    THINNING,
    Assumptions,
    copied_split,
    generated_split,
    papers_set,
)
from real_data import real_set

import fastrev as fr

WEIGHT_DECAYS = 1e-7, 1e-6, 1e-5, 1e-4
N_SPLITS = 5
# Under strong decay a large set's validation error creeps down for ever, by ever less.
STOPPING_ON_LARGE_SETS = {"epochs": 20, "patience": 2}
OTHER_ASSUMPTIONS = {
    "weak biases": Assumptions(user_share=0.15, item_share=0.08),
    "strong biases": Assumptions(user_share=0.38, item_share=0.25),
    "light tails": Assumptions(tail=1.2),
    "heavy tails": Assumptions(tail=2.3),
}


# The models. Each function takes training and validation rows, and gives a fitted model.


def adam_bias(train, validation, weight_decay, thinning):
    """A thinning of None means a small set, as it is."""
    model = fr.Bias.from_paper(l2=weight_decay, n_threads=1)
    if thinning:
        model.set_params(l2=weight_decay * thinning, batch_size=BATCH_SIZE // thinning)
        model.set_params(**STOPPING_ON_LARGE_SETS)
    return model.fit(train, validation=validation)


def validation_error(model):
    return model.history_[model.best_epoch_ - 1].validation_mse


def papers_bias(train, validation, thinning):
    """On a large set, the search goes up the paper's grid only while the error falls."""
    models = []
    for weight_decay in WEIGHT_DECAYS:
        models.append(adam_bias(train, validation, weight_decay, thinning))
        best = min(models, key=validation_error)
        if thinning and best is not models[-1]:
            break
    return best


def ridge(train, validation, thinning):
    return fr.Bias(clip=False, n_threads=1).fit(train)


def no_decay(train, validation, thinning):
    return adam_bias(train, validation, 0.0, thinning)


def hft(train, validation, thinning):
    return fr.HFT.from_paper(n_threads=1).fit(train, validation=validation)


def shuffled_hft(train, validation, thinning):
    return hft(train.shuffle_texts(), validation, thinning)


# Comparing and printing.


def gain(baseline_errors, errors, items):
    """1 - MSE / the baseline's MSE. All the rows of an item count as one observation."""
    share = 1 - errors.sum() / baseline_errors.sum()
    by_item = np.bincount(items, (1 - share) * baseline_errors - errors)
    margin = 1.96 * np.linalg.norm(by_item) / baseline_errors.sum()
    return f"{100 * share:.1f} ± {100 * margin:.1f}"


def compare(label, splits, rivals, thinning=None):
    """Print one row of a table, from the test rows of all the splits together."""
    if not splits[0][0].has_text:
        rivals = [fit for fit in rivals if fit not in (hft, shuffled_hft)]
    errors = defaultdict(list)
    items = []
    choices = []
    for train, validation, test in splits:
        for fit in papers_bias, *rivals:
            model = fit(train, validation, thinning)
            errors[fit].extend((model.predict(test, unknown="ignore") - test.ratings) ** 2)
            if fit is papers_bias:
                choices.append(f"{model.l2 / (thinning or 1):.0e} ({model.best_epoch_})")
        items.extend(name.rpartition(":")[2] for name in test.items)  # an item's copies are one
    item_numbers = np.unique(items, return_inverse=True)[1]
    baseline = np.array(errors[papers_bias])
    gains = [gain(baseline, np.array(errors[fit]), item_numbers) for fit in rivals]
    n_steps = len(train) * (thinning or 1) / BATCH_SIZE
    print_row(label, f"{n_steps:,.0f}", ", ".join(choices), f"{baseline.mean():.4f}", *gains)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(title, rivals):
    names = [fit.__name__.replace("_", " ") for fit in rivals]
    columns = "Data", "Steps an epoch", "Decay (epoch)", "Paper's Bias, MSE", *names
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


# The parts. Each takes some of the paper's sets.


def real(_):
    rivals = ridge, no_decay, hft, shuffled_hft
    print_heading(f"Real sets as they are, over {N_SPLITS} splits", rivals)
    for name in "subscription_boxes", "imdb", "instant_video", "toys":
        reviews = real_set(name)
        splits = [reviews.split(seed) for seed in range(N_SPLITS)]
        compare(name, splits, rivals)


def copies(papers_sets):
    rivals = ridge, no_decay, hft, shuffled_hft
    print_heading("Real rows, split and then copied", rivals)
    sources = {name: real_set(name) for name in ("subscription_boxes", "imdb")}
    # Under four ratings an item, which is near the paper's Clothing and Toys.
    sources["a quarter of toys"], _ = real_set("toys").split(0, fractions=(0.25, 0.75))
    for name, reviews in sources.items():
        for like in papers_sets:
            if like.name in ("Instant Video", "Toys", "Clothing"):
                split = copied_split(reviews.split(0), like)
                compare(f"{name}, as long as {like.name}", [split], rivals, like.thinning)


def generated(papers_sets):
    rivals = ridge, no_decay, hft
    print_heading("Generated sets, with text that carries nothing", rivals)
    for like in papers_sets:
        split = generated_split(like, Assumptions(), with_text=True)
        compare(f"{like.name} (published: {100 * like.gain:.1f})", [split], rivals, like.thinning)


def assumptions(papers_sets):
    print_heading("Generated sets, under other assumptions", [ridge])
    for name, assumed in OTHER_ASSUMPTIONS.items():
        for like in papers_sets:
            compare(
                f"{like.name}, {name}", [generated_split(like, assumed)], [ridge], like.thinning
            )


def main():
    parts = {part.__name__: part for part in (real, copies, generated, assumptions)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--sets", nargs="+", choices=THINNING, default=list(THINNING))
    parser.add_argument(
        "--full-size", action="store_true", help="thin no set, which is much slower"
    )
    arguments = parser.parse_args()
    papers_sets = [papers_set(name) for name in arguments.sets]
    if arguments.full_size:
        papers_sets = [like._replace(thinning=1) for like in papers_sets]
    for name in arguments.parts or parts:
        parts[name](papers_sets)


if __name__ == "__main__":
    main()
