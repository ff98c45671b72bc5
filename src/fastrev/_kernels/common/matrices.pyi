"""Products of small matrices. Kernels call them through matrices.pxd."""

from fastrev._utils.arrays import Float32s

def affine(left: Float32s, right: Float32s, bias: Float32s, rectify: bool) -> Float32s:
    """left @ right + bias, or its ReLU, by the product that the kernels use.

    Parameters
    ----------
    left : ndarray of shape (n_rows, n_inner)
        It may have any strides.
    right : ndarray of shape (n_inner, width)
        The width is whole vectors.
    bias : ndarray of shape (width,)
    rectify : bool
        Whether to take the ReLU.
    """
