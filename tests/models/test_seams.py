"""A fit can continue from saved weights, and a task decides what a fit is judged by."""

import dataclasses

import numpy as np
import pytest
from quick_models import EVERY_MODEL, quick

import fastrev as fr
from fastrev.core.registry import MODELS
from fastrev.core.tasks import RatingPrediction, RatingScale
from fastrev.core.training import Training

ITERATIVE = [name for name in EVERY_MODEL if MODELS[name.split("-")[0]].iterative]


@pytest.mark.parametrize("name", ITERATIVE)
def test_a_trainer_continues_from_saved_weights_and_leaves_them_alone(name, small, team, tmp_path):
    train = small[0]
    # By default JMARS's factors vanish on these rows, and its scores show only sampling noise.
    settings = {"l2": 1.0} if name == "jmars" else {}
    quick(name, epochs=12, patience=None, **settings).fit(train).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    fitted = model.fitted_
    ratings = fitted.scale.standardise(train.ratings)
    saved_scores = fitted.weights.score(*fitted.rated)

    def distance_after_a_last_epoch(start):
        trainer = model._trainer(Training(train, fitted.rated, fitted.sizes, ratings, 0, team))
        start(trainer)
        _, weights = trainer.run_epoch(11, 12)
        return np.sqrt(np.mean((weights.score(*fitted.rated) - saved_scores) ** 2))

    resumed = distance_after_a_last_epoch(lambda trainer: trainer.resume(fitted.weights))
    fresh = distance_after_a_last_epoch(lambda trainer: trainer.initialize())
    assert resumed < fresh / 2
    assert np.array_equal(fitted.weights.score(*fitted.rated), saved_scores)


def test_a_task_scales_the_targets_chooses_the_epoch_and_says_what_diverged(small):
    class Contrary(RatingPrediction):
        def scale_of(self, ratings):
            return RatingScale(mean=3.0, deviation=2.0, low=0.0, high=9.0)

        def validation_error(self, predict, held_out):
            return -super().validation_error(predict, held_out)

        def has_diverged(self, training_loss, n_rows):
            return training_loss < 0

    @dataclasses.dataclass(kw_only=True, eq=False)
    class Scripted(fr.FactorModel):
        _task = Contrary()
        losses: tuple = (50, 50, 50)

        def _train(self, training):
            np.testing.assert_allclose(training.ratings, (training.reviews.ratings - 3) / 2)
            for loss, bias in zip(self.losses, [0.0, 2.5, 0.5], strict=True):
                weights = fr.Factors.zeros(training.sizes, 0)
                weights.biases(0)[:] = bias
                yield loss, weights

    train, validation, _ = small
    model = Scripted().fit(train, validation=validation)
    assert model.best_epoch_ == 2
    assert set(model.predict(train)) == {8.0}
    with pytest.raises(fr.DivergenceError, match="in epoch 3"):
        Scripted(losses=(1, 1, -1)).fit(train)
