"""Everything that fastrev raises or warns about on purpose."""


class FastrevError(Exception):
    """Base class of fastrev's errors."""


class DataError(FastrevError, ValueError):
    """The data cannot be read, or cannot be used for what was asked."""


class SettingError(FastrevError, ValueError):
    """A setting has a value that it cannot take."""


class DivergenceError(FastrevError, ArithmeticError):
    """Training blew up, so there is no model to return."""


class NotFittedError(FastrevError, AttributeError):
    """The model was used before `fit`."""


class MissingExtraError(FastrevError, ImportError):
    """A library that a model needs is not installed, or does not load."""


class MissingMethodError(FastrevError, NotImplementedError):
    """A model of one's own lacks a method that was needed."""


class ModelFileError(DataError):
    """A file is not a whole model that this version of fastrev can open."""


class NotEnoughMemoryError(FastrevError, MemoryError):
    """A job's arrays would not fit in the memory that is free."""


class StudyError(FastrevError, RuntimeError):
    """A study's workers cannot be reached, have died, or do not have its code."""


class FastrevWarning(UserWarning):
    """Base class of fastrev's warnings."""


class DataWarning(FastrevWarning):
    """A file was read, but some of its rows were skipped or something in it is doubtful."""


class UnknownIdWarning(FastrevWarning):
    """Candidates, or most of the users or items to predict, were not in the training data."""
