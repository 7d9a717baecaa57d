"""Plain tables for a terminal."""

from collections.abc import Iterable, Sequence

from roadstate_agent.support.names import printable


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers stand on the right. The last column is not padded, so it may be long."""
    rows = list(rows)
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    is_number = [any(isinstance(row[at], int | float) for row in rows) for at in range(len(header))]
    for line in cells:
        padded = zip(line, widths, is_number, strict=True)
        print("  ".join(cell.rjust(n) if right else cell.ljust(n) for cell, n, right in padded).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}"
    return "-" if value is None else printable(str(value))
