"""Runs an iterator on a thread of its own, ahead of the code that uses its values."""

from collections import deque
from collections.abc import Generator, Iterator
from typing import TypeVar

from fastrev._utils.threads import background_thread

Value = TypeVar("Value")

_MOST_AHEAD = 4


def made_ahead(values: Iterator[Value]) -> Generator[Value]:
    """The same values, of which none may be None. The next few are made while one is used.

    An error comes out in its turn. Once the generator is closed, the thread has ended.
    """
    thread = background_thread()
    try:
        coming = deque(thread.submit(next, values, None) for _ in range(_MOST_AHEAD))
        while (value := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, values, None))
            yield value
    finally:
        thread.shutdown(cancel_futures=True)
