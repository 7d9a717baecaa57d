"""A thread of `fleet serve`."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

from roadstate_agent.support.errors import UserError
from roadstate_fleet.store.database import Database

log = logging.getLogger(__name__)

STOP_TIMEOUT_S = 2.0  # Its work may be cut off anywhere.


class Background(ABC):
    """Runs inside its `with` block."""

    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._stop = threading.Event()
        self._problems: dict[object, str] = {}
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(STOP_TIMEOUT_S)

    @abstractmethod
    def _run(self) -> None: ...

    def _attempt(self, job: Callable[[], object]) -> bool:
        """Says whether it succeeded. A failure is reported."""
        try:
            job()
        except Exception as error:
            self._report(job, error)
            return False
        self._problems.pop(job, None)
        return True

    def _report(self, job: object, error: Exception) -> None:
        """Once, until the job's problem changes or is taken out of `_problems`."""
        problem = str(error) if isinstance(error, UserError) else self._database.outage(error)
        if (problem or repr(error)) != self._problems.get(job):
            words = problem or f"an error in the {self._thread.name}"
            log.warning("%s; trying again", words, exc_info=not problem)
        self._problems[job] = problem or repr(error)
