"""Prints a command's result, as JSON or for reading."""

import json
from typing import Any

from roadstate_agent.support.names import printable

MOST_ROWS = 100
ONLY_IN_JSON = ("drivers_by_k",)


def plain(summary: dict[str, Any]) -> dict[str, Any]:
    """With each frame as a list of rows, and each time as text, as JSON holds them."""
    return {key: _plain(value) for key, value in summary.items()}


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dicts"):
        return [plain(row) for row in value.to_dicts()]
    if isinstance(value, dict):
        return plain(value)
    return value.isoformat().replace("+00:00", "Z") if hasattr(value, "isoformat") else value


def print_summary(summary: dict[str, Any], *, as_json: bool) -> None:
    """For reading, what is too long or too deep for a terminal is left to `--json`."""
    summary = plain(summary)
    print(json.dumps(summary, indent=2, allow_nan=False) if as_json else "\n".join(_lines(summary)))


def _lines(summary: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in summary.items():
        if key in ONLY_IN_JSON:
            continue
        if _is_table(value):
            lines += [f"{key}:", *(f"  {line}" for line in _table(value[:MOST_ROWS]))]
            lines += [f"  and {len(value) - MOST_ROWS:,} more; --json lists each"] * (len(value) > MOST_ROWS)
        elif isinstance(value, dict) and value:
            lines += [f"{key}:", *(f"  {line}" for line in _lines(value))]
        else:
            lines.append(f"{key}: {_text(value)}")
    return lines


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _table(rows: list[dict[str, Any]]) -> list[str]:
    columns = list({column: None for row in rows for column in row if not _is_table(row[column])})
    cells = [columns, *([_text(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e5 else f"{round(value, 4):g}"
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else printable(str(value))
