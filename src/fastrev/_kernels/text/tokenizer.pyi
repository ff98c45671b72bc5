"""Packs texts into bytes, and cuts those into numbered words without the GIL."""

from collections.abc import Callable

from fastrev._utils.arrays import Bytes, Int32s, Int64s, Strings

def pack(texts: list[str]) -> tuple[Bytes, Int64s]:
    """The texts as UTF-8, end to end, which is also how Arrow holds them.

    Returns
    -------
    packed : ndarray of shape (n_bytes,)
    offsets : ndarray of shape (n_texts + 1,)
        Text n is `packed[offsets[n]:offsets[n + 1]]`.
    """

def unpack(packed: Bytes, starts: Int64s, stops: Int64s) -> Strings:
    """The strings `packed[starts[n]:stops[n]]`. Those two and the result have shape (n_texts,)."""

def cleaned(packed: Bytes, offsets: Int64s, clean: Callable[[str], str]) -> tuple[Bytes, Int64s]:
    """Apply `clean` to each text that may have markup, and to other texts' words beyond ASCII.

    A line break such as `<br />` does not count, as `Tokenizer` drops it. Without markup, `clean`
    must treat what lies between spaces by itself. The arguments and the result are as `pack`
    returns them.
    """

def digests(packed: Bytes, offsets: Int64s) -> Int64s:
    """A hash of each text, of shape (n_texts,). The arguments are as `pack` returns them.

    Texts that differ only in the white space around them have the same hash. It is zero for a
    blank text, and for no other.
    """

class Tokenizer:
    """Cuts texts into words, and numbers the words in order of first appearance.

    A word is a run of letters and digits, which may have apostrophes inside it. Every character
    past ASCII counts as a letter, and only ASCII is lower-cased. Threads may share a tokenizer.
    """

    def words(self) -> list[str]:
        """Every word seen so far, by number."""

    def encode(self, packed: Bytes, offsets: Int64s) -> tuple[Int32s, Int64s]:
        """Cut texts, as `pack` returns them, into words. New words get the next numbers.

        Returns
        -------
        numbers : ndarray of shape (lengths.sum(),)
            The texts' word numbers, end to end.
        lengths : ndarray of shape (n_texts,)
            How many words each text has.
        """
