"""Searches long lists of Python's strings, whose time goes to fetching each one from memory."""

from fastrev._utils.arrays import Int32s

class NameTable:
    """Finds the position of a string in a list. Threads may share one.

    It does the work of a dictionary, but fetches many strings at a time and holds no integer
    objects, which makes it several times faster and smaller for the ids of a large model.

    Parameters
    ----------
    names : list of str
        It is kept, and must not change. A string that repeats has its last position.
    """

    n_distinct: int

    def __init__(self, names: list[str]) -> None: ...
    def position(self, name: str) -> int:
        """The position of one string, or -1."""

    def positions(self, wanted: list[str]) -> Int32s:
        """The position of each string, or -1, in an array of shape (len(wanted),)."""

    def containing(self, part: str) -> list[int]:
        """The positions of the strings that contain `part`."""
