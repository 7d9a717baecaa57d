"""A table of windows: plain, an agency's report, or roadstate's own records. Its header tells which."""

import re
from pathlib import Path

import polars as pl

from roadstate_agent.estimators.freeway.samples import MAX_LANES, is_site
from roadstate_agent.support.errors import UserError
from roadstate_trainer.freeway.history import layouts
from roadstate_trainer.freeway.history.layouts import Layout
from roadstate_trainer.freeway.history.logs import without_events
from roadstate_trainer.readers.options import ReadOptions
from roadstate_trainer.readers.rows import Kind
from roadstate_trainer.readers.tables import SPEED_HEADERS, TIME_HEADERS, Table, plain, read_table

TRIS_FEWEST_MINUTES = 8  # Of 15.
ROLES = {
    "time": (
        *TIME_HEADERS,
        "Local Date,Local Time",
        layouts.WEBTRIS_TIME,
        "year,month,day,hour,minute",
        "date,hour",
        *layouts.PEMS_PERIODS_S,
    ),
    "flow": (
        *("flow_vph", "Flow (veh/h)", *layouts.PEMS_FLOWS, layouts.TRIS_FLOW, "Total Volume"),
        *("flow", "volume", "count"),
    ),
    "speed": (*SPEED_HEADERS, "Speed Value", "Avg Speed", "Avg mph", "AggSpeed"),
    "occupancy": (
        "occupancy",
        "occupancy_pct",
        "occupancy_percent",
        "Avg Occupancy",
        "AggOccupancy",
        "AggOcc",
    ),
    "site": (
        *("site", "site_id", "station", "station_id", "sensor", "sensor_id", "detector", "detector_id"),
        *("VDS", "Site Name"),
    ),
    "position": ("position_km", layouts.PEMS_POSTMILE),
    "direction": ("direction", "dir", "carriageway"),
    "lane": ("lane", "lane_id", "lane_number"),
    "label": ("label",),
    "spacing": ("spacing_s", "time_spacing"),
    "observed": ("% Observed", "pct_observed", "percent_observed"),
    "imputed": ("imputed", "is_imputed"),
    "report_date": ("Report Date",),
    "quality": ("Quality Index",),
    "lane_type": ("Lane Type",),
    **{name: (name,) for name in ("lanes", "lanes_ok", "speed_estimated", "window_s")},
    **{name: (name,) for name in ("device", "stream", "task", "state", "reason", "event")},
}
KINDS: dict[str, Kind] = {"site": "name", "flow": "count", "speed": "number", "occupancy": "number"}
# What loggers write for "no value", besides negative numbers.
SENTINELS = (9999, 32_767, 65_535, 99_999, 999_999)
FASTEST_KMH = 250
YES = ("true", "1", "yes", "y")


def read_windows(path: Path, options: ReadOptions) -> pl.DataFrame:
    """One file's rows, with some of the columns of `windows.SCHEMA`."""
    table = read_table(path, ROLES, required=("time",), options=options, kinds=KINDS)
    return windows_in(table)


def windows_in(table: Table) -> pl.DataFrame:
    """`site` is null where the table names none."""
    layout = layouts.layout_of(table)
    is_log = table.has("task") and table.has("state")
    if is_log and not (table.has("flow") and table.has("site")):
        return pl.DataFrame()
    # A PeMS report holds one quantity, and other files have the rest.
    if not table.has("flow") and not (
        table.has("observed") and (table.has("speed") or table.has("occupancy"))
    ):
        raise UserError(
            f"{table.path}: no column 'flow_vph' among: {table.listed()}; "
            "rename one, or give --column flow=NAME"
        )
    sites = table.text("site") if table.has("site") else None
    sites = sites if sites is not None and sites.count() else None
    if sites is not None and not is_log:
        is_bad = sites.is_null() | sites.is_in(
            [site for site in sites.drop_nulls().unique() if not is_site(site)]
        )
        sites = table.screen(sites, is_bad, "site", "names no station in up to 64 printable characters")
    time = table.times(
        zone=layout.zone,
        date_format=layout.date_format,
        by=_series_of(table, sites),
        date=layout.date,
        or_null=True,
    )
    if layout.window_s:  # TRIS stamps a row with its last minute.
        time = time // layout.window_s * layout.window_s
    frame = pl.DataFrame([time, *_measures(table, layout)]).with_columns(
        *(table.text(role) for role in ("direction", "lane") if table.has(role) and not is_log),
        site=pl.lit(layout.site, pl.String) if sites is None else sites,
        zone=pl.lit(table.options.timezone or layout.zone or table.zone() or "UTC"),
        window_s=table.numbers("window_s") if table.has("window_s") else pl.lit(layout.window_s, pl.Float64),
        reason=_reasons(table, layout),
        label=_labels(table),
    )
    if is_log:
        frame = _own_records(table, frame)
    return frame.drop_nulls("time" if sites is None else ["time", "site"])


def _series_of(table: Table, sites: pl.Series | None) -> pl.Series | None:
    """What tells apart the rows that may share a time."""
    parts = [table.text(role) for role in ("direction", "lane") if table.has(role)]
    if not parts:
        return sites
    frame = pl.DataFrame(parts if sites is None else [sites, *parts])
    return frame.select(pl.concat_str(pl.all(), separator="/", ignore_nulls=True)).to_series()


def _labels(table: Table) -> pl.Expr:
    """They are checked only if they are used, since a column of this name may be anything."""
    return pl.lit(table.text("label").str.to_lowercase() if table.has("label") else None, pl.String)


def _measures(table: Table, layout: Layout) -> list[pl.Series]:
    """A sentinel becomes -1, to be counted once the files are merged."""
    measures = []
    if table.has("flow"):
        parts = pl.DataFrame(part.alias(str(at)) for at, part in enumerate(table.each_numbers("flow")))
        is_sentinel = pl.any_horizontal((pl.all() < 0) | pl.all().is_in([*map(float, SENTINELS)]))
        total = pl.sum_horizontal(pl.all(), ignore_nulls=False)
        flow = parts.select(pl.when(is_sentinel).then(-1.0).otherwise(total)).to_series()
        measures.append(flow.alias("count" if _flow_unit(table, layout) == "count" else "flow"))
    if table.has("speed"):
        speed = table.speeds_kmh(unit=layout.speed_unit)
        measures.append(_marked(speed, speed > FASTEST_KMH))
    if table.has("position"):
        measures.append((table.numbers("position", below=1000) * layout.km_per_position).alias("position_km"))
    if table.has("observed"):
        observed = table.numbers("observed", below=1000)
        measures.append(
            observed / 100 if _is_percent(table, "observed") or (observed > 1).any() else observed
        )
    if table.has("occupancy"):
        measures.append(_occupancies(table))
    if table.has("spacing"):
        measures.append(table.numbers("spacing"))
    for role in filter(table.has, ("lanes", "lanes_ok")):
        lanes = table.numbers(role)
        lanes = table.screen(lanes, ~lanes.is_between(0, MAX_LANES), role, "is not a number of lanes")
        measures.append(lanes.cast(pl.Int64))
    return measures


def _marked(values: pl.Series, is_impossible: pl.Series) -> pl.Series:
    return values.set((is_impossible | (values < 0)).fill_null(False), -1)


def _flow_unit(table: Table, layout: Layout) -> str:
    header, given = table.header("flow"), table.options.flow_unit
    if layout.flow_unit:
        return layout.flow_unit
    if plain(header).endswith(("vph", "vehh", "vehhr", "vehhour", "perhour")):
        if given == "count" and "flow" in table.options.columns:
            raise UserError(f"{table.path}: the column '{header}' is per hour, but --flow-unit is count")
        return "vph"
    if not given and not re.search(r"count$|veh\d+min", plain(header)):
        raise UserError(f"{table.path}: the column '{header}' names no unit; give --flow-unit vph|count")
    return given or "count"


def _occupancies(table: Table) -> pl.Series:
    values = table.numbers("occupancy", below=1000)
    # A share cannot pass 1, and a road in use is not under 1% occupied for most of the time.
    is_percent = (
        5 * values.is_between(1, 100, closed="right").sum() > values.is_between(0, 100, "right").sum()
    )
    if is_percent or _is_percent(table, "occupancy"):
        values = values / 100
    return values.set(~values.is_between(0, 1).fill_null(True), None)


def _is_percent(table: Table, role: str) -> bool:
    return bool(re.search(r"%|pct|percent", table.header(role).lower()))


def _reasons(table: Table, layout: Layout) -> pl.Expr:
    if table.has("observed"):
        return pl.when(pl.col("observed") == 0).then(pl.lit("imputed"))
    if table.has("imputed"):
        return pl.when(table.text("imputed").str.to_lowercase().is_in(YES)).then(pl.lit("imputed"))
    if table.has("quality") and layout.window_s == layouts.TRIS_WINDOW_S:
        return pl.when(table.numbers("quality") < TRIS_FEWEST_MINUTES).then(pl.lit("too_few_samples"))
    return pl.lit(None, pl.String)


def _own_records(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    def text(role: str) -> pl.Expr:
        # The CSV format puts an apostrophe before a name that a spreadsheet would run.
        cells = pl.lit(table.text(role) if table.has(role) else None, pl.String)
        return cells.str.replace(r"^'([=+@-])", "$1")

    def word(role: str) -> pl.Expr:
        return text(role).str.to_lowercase()

    absent = [
        pl.lit(None, pl.Int64).alias(name) for name in ("lanes", "lanes_ok") if name not in frame.columns
    ]
    records = frame.with_columns(
        *absent,
        *(text(role).alias(role) for role in ("site", "device", "stream", "lane")),
        *(word(role).alias(role) for role in ("state", "reason", "event")),
        speed_estimated=word("speed_estimated").is_in(YES),
    )
    return without_events(records.filter(word("task") == "freeway"))
