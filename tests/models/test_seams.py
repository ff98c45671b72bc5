"""A task decides what a fit is judged by."""

import dataclasses

import numpy as np
import pytest

import fastrev as fr
from fastrev.core.tasks import RatingPrediction, RatingScale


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
