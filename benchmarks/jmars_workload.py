"""JMARS's sampler, set up for timing its sweeps."""

import numpy as np

from fastrev._kernels.models.jmars import TokenStates
from fastrev.models.jmars.parameters import Parameters

N_FACTORS = 8
N_ASPECTS = 5


def jmars_sampler(training, spans, is_sentiment_word):
    """Tokens in random first states, and parameters of zero to sweep them under."""
    states = TokenStates(
        spans,
        training.ids,
        training.sizes,
        training.ratings,
        is_sentiment_word=is_sentiment_word,
        n_aspects=N_ASPECTS,
        sharpness=1.5,
        matching_prior=0.01,
        other_prior=0.001,
        switch_prior=1,
        team=training.team,
    )
    parameters = Parameters.zeros(training.sizes, N_FACTORS, N_ASPECTS).kernel_arrays
    word_weights = np.ones((spans.n_words, 3, N_ASPECTS + 1))
    states.initialize(parameters, word_weights, item_weights=1, seed=0, team=training.team)
    return states, parameters
