"""What a check has to say."""

from typing import Literal, NamedTuple

from roadstate_agent.support.names import printable


class Finding(NamedTuple):
    """One line of `roadstate check`, and what to do about it."""

    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str
    fix: str | None = None

    def __str__(self) -> str:
        line = printable(f"{self.verdict:5}{self.subject}: {self.text}")
        return f"{line}\n     fix: {printable(self.fix)}" if self.fix else line
