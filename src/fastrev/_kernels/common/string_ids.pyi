"""A hash table from string ids to their numbers."""

from fastrev._utils.arrays import Bytes, Int32s, Int64s

class StringIds:
    """Numbers strings in order of first appearance. Only one thread may use it at a time.

    Unlike Arrow's tables it lasts between calls, so a file's ids need not all be held at once.
    Strings are packed as in Arrow: string n is `packed[offsets[n]:offsets[n + 1]]`.
    """

    def distinct(self) -> tuple[Bytes, Int64s]:
        """The ids by number, as `packed` and as `offsets` of shape (n_ids + 1,)."""

    def number(self, packed: Bytes, offsets: Int64s) -> Int32s:
        """Each id's number, of shape (n_rows,). A new id gets the next one."""
