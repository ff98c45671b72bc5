"""Does work on a thread of its own, ahead of the code that uses the results."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

from fastrev._utils.threads import background_thread

Task = TypeVar("Task")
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


def mapped_ahead(work: Callable[[Task], Value], tasks: Iterator[Task]) -> Generator[Value]:
    """The result of the work on each task, in order. The next few are made while one is used.

    Rather than wait for a result, the calling thread does one of the later tasks itself.
    """
    thread = background_thread()
    coming: deque[tuple[Task, Future[Value]]] = deque()
    try:
        while True:
            for task in islice(tasks, _MOST_AHEAD - len(coming)):
                coming.append((task, thread.submit(work, task)))
            if not coming:
                return
            _, first = coming.popleft()
            for index in reversed(range(len(coming))):
                task, future = coming[index]
                if not first.done() and future.cancel():
                    done: Future[Value] = Future()
                    done.set_result(work(task))
                    coming[index] = task, done
            yield first.result()
    finally:
        thread.shutdown(cancel_futures=True)
