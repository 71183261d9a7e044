"""A queue between two threads, for a producer that must never wait."""

import queue
import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Backlog(Generic[Item]):
    def __init__(self, room: int) -> None:
        self._items = queue.SimpleQueue[tuple[Item, int] | None]()
        self._lock, self._room, self._taken = threading.Lock(), room, 0

    def offer(self, item: Item, size: int = 1) -> bool:
        """Add an item without waiting.

        False if there is no room. An empty backlog takes an item of any size, and any takes one of size 0.
        """
        with self._lock:
            if size and self._taken and self._taken + size > self._room:
                return False
            self._taken += size
        self._items.put((item, size))
        return True

    def close(self) -> None:
        self._items.put(None)

    def __iter__(self) -> Iterator[Item]:
        """The items in order, until it is closed."""
        while entry := self._items.get():
            yield entry[0]
            with self._lock:
                self._taken -= entry[1]
