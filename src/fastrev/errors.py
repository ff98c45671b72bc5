"""Everything that fastrev raises or warns about on purpose.

Each error is a `FastrevError`, and also the built-in error that a caller would expect in its place.
"""


class FastrevError(Exception):
    """Base class of fastrev's errors.

    Catch it to handle every error that fastrev raises on purpose. The message says what was found
    and, where there is a remedy, what to do.
    """


class DataError(FastrevError, ValueError):
    """The data cannot be read, or cannot be used for what was asked.

    Examples are a file that is missing or damaged, a column that cannot be recognised, ratings that
    are not numbers, and a split by time of reviews that have no times. It is also a `ValueError`.
    """


class SettingError(FastrevError, ValueError):
    """A setting or an argument has a value that it cannot take.

    The message names the setting and the values that are allowed. It is also a `ValueError`.
    """


class DivergenceError(FastrevError, ArithmeticError):
    """Training diverged, so there is no model to return.

    The message says when it happened and which settings to change. It is also an `ArithmeticError`.
    """


class NotFittedError(FastrevError, AttributeError):
    """A model was used before `fit` was called.

    It is also an `AttributeError`, so `hasattr` is false for what an unfitted model has not learnt.
    """


class MissingExtraError(FastrevError, ImportError):
    """An optional library, such as PyTorch or pandas, is not installed or does not load.

    The message names the extra that installs it. It is also an `ImportError`.
    """


class MissingMethodError(FastrevError, NotImplementedError):
    """A model of one's own lacks a method that was needed.

    The message names the method and what it was needed for. It is also a `NotImplementedError`.
    """


class ModelFileError(DataError):
    """A file is not a complete model that this version of fastrev can open.

    `fastrev.load` raises it for a file that is damaged, is of another kind, or holds a model that
    is not known. It is also a `DataError`.
    """


class NotEnoughMemoryError(FastrevError, MemoryError):
    """A job's arrays would not fit in the memory that is free.

    For the main memory it is raised before the arrays are made, and the message gives both sizes.
    For a GPU's it is raised when PyTorch runs out. Either message says how to make the job smaller.
    It is also a `MemoryError`.
    """


class StudyError(FastrevError, RuntimeError):
    """A study's workers cannot be reached, have died, or do not have its code.

    It is also a `RuntimeError`.
    """


class FastrevWarning(UserWarning):
    """Base class of fastrev's warnings.

    Pass it to `warnings.simplefilter` to silence all of them, or to turn them into errors.
    """


class DataWarning(FastrevWarning):
    """The data was read, but some of its rows were skipped or something in it is doubtful.

    Examples are a few broken rows, a rating far off the scale of the others, and merged files whose
    names look like the parts of a split.
    """


class UnknownIdWarning(FastrevWarning):
    """Candidates, or most of the users or items to predict, were not in the training data.

    A model has learnt nothing about such ids. If there are many, the usual cause is that they are
    spelled differently from the training data's, or that users and items are swapped.
    """
