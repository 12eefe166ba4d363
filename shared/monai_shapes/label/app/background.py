"""Work that is done before anyone waits for it."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from threading import Event, Thread

from ...errors import InputError

logger = logging.getLogger(__name__)

QUIET = 3  # seconds after a request, in which the cores are kept free for the next click


class Background:
    """One thread. It does the `soon` jobs at once, and the `chore` bit by bit while no request comes."""

    def __init__(self) -> None:
        self.chore: Callable[[], bool] = lambda: False  # returns whether it found anything to do
        self._jobs: deque[Callable[[], object]] = deque(maxlen=8)
        self._woken, self._last_request = Event(), 0.0

    def start(self) -> None:
        Thread(target=self._work, daemon=True).start()

    def soon(self, jobs: Iterable[Callable[[], object]] = ()) -> None:
        """These come before older ones. A request calls it even if it has none."""
        self._last_request = time.monotonic()
        self._jobs.extendleft(reversed(list(jobs)))
        self._woken.set()

    def _work(self) -> None:
        while True:
            self._woken.clear()
            try:
                if self._jobs:
                    self._jobs.popleft()()
                elif time.monotonic() < self._last_request + QUIET or not self.chore():
                    self._woken.wait(QUIET)
            except Exception as error:
                logger.warning("%s", error, exc_info=not isinstance(error, InputError | OSError))
                self._woken.wait(0 if self._jobs else QUIET)
