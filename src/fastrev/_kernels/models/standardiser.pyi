"""The centring of a text encoder's features, and its gradient.

`pooled` has shape (n_texts, width), with a row of -inf for an empty text, and `bias` has shape
(width,). `weight` is one over the number of texts that the mean covers.
"""

from fastrev._utils.arrays import Float32s

def centre(
    pooled: Float32s, bias: Float32s, prior_sum: Float32s, weight: float
) -> tuple[Float32s, Float32s]:
    """Centre x = ReLU(pooled + bias) on mean = weight * (prior_sum + the sum of its rows).

    Returns
    -------
    centred : ndarray of shape (n_texts, width)
        x - mean, or zeros for an empty text.
    mean : ndarray of shape (width,)
    """

def centre_gradient(
    slope: Float32s,
    features: Float32s,
    pooled: Float32s,
    bias: Float32s,
    through_variance: float,
    scale: float,
    weight: float,
) -> None:
    """Turn the slope in features = scale * centred into the slope in `pooled`, in place.

    The scale depends on the features too, which adds through_variance * features to the slope.
    """
