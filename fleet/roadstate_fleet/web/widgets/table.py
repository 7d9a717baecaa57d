"""A table that becomes a list of cards on a phone."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from roadstate_fleet.web.widgets import Fed


class Column(Struct, omit_defaults=True):
    """A heading, which sorts if it has a link."""

    title: str
    numeric: bool = False
    link: str | None = None
    order: str | None = None  # "ascending" or "descending"


class Cell(Struct, omit_defaults=True):
    """Words, which may be a link or a button."""

    text: str
    note: str = ""  # A smaller line beneath.
    link: str | None = None
    mark: str | None = None  # A shape in page.css: code-0 to code-3, perhaps with "old".
    tone: str | None = None  # "quiet", "good" or "bad"; or "chosen", which marks its row.
    action: str | None = None  # Sent with the event "act".
    share: float | None = None  # The length of a bar, from 0 to 1.


Row = Sequence[Cell | str]


class Table(Fed, component="table.js"):
    """With `compact` there is no header. A title that ends in # is of a column of numbers."""

    def __init__(self, name: str, *titles: str, compact: bool = False) -> None:
        super().__init__()
        self.columns = columns(*titles)
        self.props.update(name=name, compact=compact)
        self.show([])

    def show(self, rows: Iterable[Row], *, empty: str = "") -> None:
        """`empty` is said if there are no rows."""
        cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        self.has_rows = bool(cells)
        self.feed({"columns": self.columns, "rows": cells, "empty": empty})


def columns(*titles: str) -> list[Column]:
    """From titles as `Table` takes them."""
    return [Column(title.removesuffix("#"), title.endswith("#")) for title in titles]
