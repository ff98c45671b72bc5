"""A hash table from integer ids to their numbers."""

from fastrev._utils.arrays import Int32s, Int64s

class IntegerIds:
    """Numbers integer ids in order of first appearance.

    Unlike Arrow's tables it lasts between calls, so a model builds its own only once. Threads may
    share one for `find`, but only while none calls `number`.
    """

    def distinct(self) -> Int64s:
        """The ids by number, of shape (n_ids,)."""

    def number(self, ids: Int64s) -> Int32s:
        """Each id's number, where a new id gets the next one. Both have shape (n_rows,)."""

    def find(self, ids: Int64s) -> Int32s:
        """Each id's number, or -1 if it has none. Both have shape (n_rows,)."""
