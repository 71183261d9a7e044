"""A person's wish to end a run early and keep what it has learned."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class Stop:
    """Unlike a cancelled call, one that is stopped still gives its result."""

    def __init__(self) -> None:
        self.is_asked = False
        self._scopes: list[anyio.CancelScope] = []

    def ask(self) -> None:
        """Call it on the event loop, or while none runs."""
        self.is_asked = True
        for scope in self._scopes:
            scope.cancel()

    @contextmanager
    def scope(self) -> Iterator[anyio.CancelScope]:
        """What runs inside is cancelled once the stop is asked for."""
        with anyio.CancelScope() as scope:
            if self.is_asked:
                scope.cancel()
            self._scopes.append(scope)
            try:
                yield scope
            finally:
                self._scopes.remove(scope)
