"""What every record has, whatever its task."""

import functools
import json
import time
from collections.abc import Iterable, Iterator
from typing import Any

from roadstate_agent.contract.tasks import TASKS
from roadstate_agent.contract.units import DAY_S

Record = dict[str, Any]

UNKNOWN = "unknown"
CODES = {state: code for task in TASKS.values() for code, state in enumerate(task.states, 1)}
_TWO_DIGITS = [f"{number:02d}" for number in range(60)]

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


@functools.lru_cache(maxsize=64)
def _date(day: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(day * DAY_S))


def format_time(epoch_s: float) -> str:
    """UTC, with milliseconds only where there are some."""
    seconds, milliseconds = divmod(round(epoch_s * 1000), 1000)
    two = _TWO_DIGITS  # Twice as quick as strftime.
    minutes = seconds // 60
    text = f"{_date(minutes // 1440)}T{two[minutes // 60 % 24]}:{two[minutes % 60]}:{two[seconds % 60]}"
    return f"{text}.{milliseconds:03d}Z" if milliseconds else f"{text}Z"


def make_record(
    epoch_s: float, state: str, *, valid_for_s: float, confidence: float, model: str, **fields: Any
) -> Record:
    """An estimator's part of a record. Fields that are None are left out."""
    record = {
        "time": format_time(epoch_s),
        "valid_for_s": round(valid_for_s),
        "state": state,
        "code": CODES.get(state, 0),
        "confidence": round(confidence, 3),
        "model": model,
    }
    for name, value in fields.items():
        if value is not None:
            record[name] = value
    return record


def named(
    records: Iterable[Record], *, device: str, journal: str, first_seq: int = 1, **labels: str
) -> Iterator[Record]:
    """Gives each record the name that it keeps for ever."""
    name: Record = {"device": device, "journal": journal, "seq": first_seq, **labels}
    for seq, record in enumerate(records, first_seq):
        name["seq"] = seq
        yield name | record
