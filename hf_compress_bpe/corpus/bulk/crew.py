"""The threads that help the readers, and what they hand over."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

Result = TypeVar("Result")


@dataclass
class Crew:
    # Takes the parts and packed documents of some inputs. Several threads may call it at once.
    consume: Callable[[Iterable[Any]], None]
    workers: Executor
    # How many files may be read at once.
    lanes: int
    # How many parts' worth of rows make one job.
    parts_per_job: int = 1
    busy_lanes: set[object] = field(default_factory=set)
    # Held by a lane that needs much memory, or that runs Python and would only fight for the GIL.
    alone: threading.Lock = field(default_factory=threading.Lock)

    @property
    def ahead(self) -> int:
        """How many jobs one reader may have under way."""
        return 2 * self.lanes // max(len(self.busy_lanes), 1)

    def mapped(self, job: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
        """Like `map`. As there, an error from `items` comes after the results before it."""
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(self.workers.submit(job, item))
                if len(running) > self.ahead:
                    yield running.popleft().result()
        except Exception:
            yield from _results(running)
            raise
        yield from _results(running)


def _results(running: deque[Future[Result]]) -> Iterator[Result]:
    while running:
        yield running.popleft().result()
