"""What a subclass of `Model` promises of its fit."""

import inspect

import numpy as np

from fastrev.data.reviews import Reviews
from fastrev.testing.case import (
    Case,
    Inapplicable,
    mirrored,
    predicted,
    rebuilt,
    require,
    require_equal,
)

_SCALES = (1 / 4, -0.25), (2048, -5000)
_TOLERANCE_OF_SCALES = 2e-3


def settings(case: Case) -> None:
    """Each setting is a dataclass field, since only those reach a fit, tuning and a file."""
    kind = type(case.new())
    for base in kind.__mro__:
        if "__dataclass_fields__" in vars(base):
            continue
        annotations = inspect.get_annotations(base)
        lost = [name for name in annotations if "ClassVar" not in str(annotations[name])]
        require(
            not lost,
            f"{base.__name__} declares {', '.join(lost)}, but is not a dataclass. Put "
            "@dataclasses.dataclass(kw_only=True, eq=False) above it.",
        )


def refit(case: Case) -> None:
    """A second fit forgets the first."""
    model = case.new().fit(case.validation).fit(case.train)
    require_equal(
        predicted(model, case.test),
        case.expected,
        "A second fit gave other predictions than a first one on the same rows. Keep what is "
        "learned in the weights that _train yields, and nothing on the model.",
    )


def unchanged_input(case: Case) -> None:
    """Training leaves `training.ids` as they were, since the fit keeps them as the seen pairs."""
    kept = zip(*case.fitted.fitted_.rated, strict=True)
    given = zip(*case.fitted.locate(case.train), strict=True)
    require(
        sorted(kept) == sorted(given),
        "Training changed the arrays of training.ids. Shuffle or sort copies of them.",
    )


def threads(case: Case) -> None:
    """Results are identical at any thread count."""
    on_one, on_three = (predicted(case.new(n_threads=n).fit(case.train), case.test) for n in (1, 3))
    require_equal(
        on_one,
        on_three,
        "One thread and three gave other predictions. Divide the work by the data alone, give "
        "each piece its own random stream, and add the pieces up in a fixed order.",
    )


def held_out_rows(case: Case) -> None:
    """Neither another row of the same table nor a test row's rating or text changes anything."""
    odd = {
        "users": "x",
        "items": "y",
        "ratings": 99,
        "texts": "zebra regret price the " * 50,
        "times": 2e9,
    }
    whole = Reviews.from_arrays(
        **{name: [value, *getattr(case.train, name)] for name, value in odd.items()}  # type: ignore[arg-type]
    )
    altered = rebuilt(case.test, ratings=case.test.ratings * 0, texts=["awful"] * len(case.test))
    require_equal(
        predicted(case.new().fit(whole[1:]), altered),
        case.expected,
        "A row outside the training rows changed the predictions. The parts of a split share "
        "their tables of ids and tokens, so read training.ids, training.words and "
        "training.reviews.texts in place of those.",
    )


def declared_text(case: Case) -> None:
    """A model whose predictions depend on the text says so."""
    if case.fitted.reads_text:
        return
    require_equal(
        predicted(case.new().fit(case.train.shuffle_texts()), case.test),
        case.expected,
        "Other texts gave other predictions, but the studies of text would leave this model out. "
        "Set needs_text = True or, if it can do without text, reads_text = True.",
    )


def rating_scale(case: Case) -> None:
    """Ratings on any scale give the same model."""
    for stretch, shift in _SCALES:
        model = case.new().fit(rebuilt(case.train, ratings=case.train.ratings * stretch + shift))
        restored = predicted(model, case.test)
        if model.predicts_ratings:
            restored = (restored - shift) / stretch
        require_equal(
            restored,
            case.expected,
            "The same ratings on another scale gave another model. Learn from training.ratings, "
            "which are standardised, and give scores on that scale.",
            _TOLERANCE_OF_SCALES,
        )


def best_epoch(case: Case) -> None:
    """The epoch that is best on the validation rows is kept, and patience stops training."""
    model = case.new()
    if not model.predicts_ratings:
        raise Inapplicable("a top-N model has no epoch to choose")
    if model.iterative:
        model.set_params(epochs=6, patience=2)
    # Learning makes mirrored ratings worse, so the best epoch comes early.
    for held_out in case.validation, mirrored(case.train):
        model.fit(case.train, validation=held_out)
        errors = np.array([epoch.validation_mse for epoch in model.history_])
        residuals = model.predict(held_out, unknown="ignore") - held_out.ratings
        require(
            model.best_epoch_ == 1 + errors.argmin()
            and np.isclose(np.mean(residuals**2), errors.min(), rtol=1e-6, atol=0),
            "The model does not predict as it did after its best epoch. The weights' copy() must "
            "copy every array that later epochs change.",
        )
        require(
            len(errors) <= model.best_epoch_ + (model.patience or len(errors)),
            "Training went on after its patience had run out. Leave the stopping to Model.fit.",
        )
