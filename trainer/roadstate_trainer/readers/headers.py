"""The names in a table's header, and the row of units that some tables have under it."""

import re
import unicodedata
from collections.abc import Sequence

# As people write them, and as a header would end in them.
UNITS = {
    **dict.fromkeys(("km/h", "kmh", "kph", "kmph", "km/hr"), "km/h"),
    **dict.fromkeys(("mph", "mi/h", "miles/h"), "mph"),
    **dict.fromkeys(("m/s", "mps", "m/sec"), "m/s"),
    **dict.fromkeys(("knots", "kn", "kt", "kts"), "knots"),
    **dict.fromkeys(("veh/h", "vph", "veh/hr", "veh/hour", "vehicles/h", "vehicles/hour"), "vph"),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("m/s2", "m/s^2"), "m/s2"),
    **dict.fromkeys(("%", "percent", "pct"), "%"),
    **dict.fromkeys(("deg", "degrees", "°", "°n", "°e"), "deg"),
    **dict.fromkeys(("veh", "vehicles", "count"), "veh"),
    **{unit: unit for unit in ("m", "km", "ft", "ft/s", "utc")},
}
# Left out, these change nothing: `Latitude (deg)` is `latitude`.
_IDLE_UNIT = re.compile(r"\s*[(\[](deg|degrees|°|utc|wgs ?84)[)\]]$", re.IGNORECASE)
_VALUE = re.compile(r"[-+]?[.,]?\d")


def plain(header: str) -> str:
    """`Speed (km/h)`, `SPEED KMH` and `speed_kmh` are one name."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", header).lower()))


def listed(header: Sequence[str]) -> str:
    """For a message about a column that is missing."""
    return ", ".join(cell[:40] for cell in header[:30] if cell)


def without_idle_unit(header: str) -> str:
    """Without a unit that the column could not but have."""
    return _IDLE_UNIT.sub("", header)


def _unit(cell: str) -> str | None:
    return UNITS.get(unicodedata.normalize("NFKC", cell).lower().strip("()[]").replace(" ", ""))


def with_units(header: Sequence[str], row: Sequence[str]) -> list[str] | None:
    """The header with the row's units in it, as `Speed (km/h)`. None if the row is one of values."""
    if not any(map(_unit, row)) or any(_VALUE.match(cell) and cell != "0-1" for cell in row):
        return None
    units = [*map(_unit, row), *[None] * len(header)]
    return [
        f"{name} ({unit})" if unit and not _ends_in(name, unit) else name
        for name, unit in zip(header, units, strict=False)
    ]


def _ends_in(name: str, unit: str) -> bool:
    return _unit(re.split(r"[\s_(\[]+", name)[-1]) == unit
