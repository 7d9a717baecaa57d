"""Prints the rows of `match` and `hotspots`: a table for a person, and every row for a program."""

import argparse
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from roadstate_agent.formats import write_records
from roadstate_agent.support.names import printable

if TYPE_CHECKING:
    import polars as pl

FORMATS = ("table", "jsonl", "csv", "geojson", "parquet")
ROWS_IN_A_TABLE = 20
ROWS_AT_A_TIME = 50_000
RANKING_COLUMNS = ("rank", "lost_min", "passes", "free_s", "median_s", "p90_s", "delay_s")


def add_rows_format(parser: argparse.ArgumentParser) -> None:
    """`--format`, for `write_rows`."""
    help = "default: a table on a terminal, and otherwise jsonl"
    parser.add_argument("--format", type=str.lower, choices=FORMATS, help=help)


def label(row: Mapping[str, Any]) -> str:
    """As in "High Street eastbound, from Mill Lane to Bridge Road"."""
    ends = " ".join(f"{side} {row[side]}" for side in ("from", "to") if row[side])
    if row["from"] == row["to"]:
        ends = f"near {row['to']}" if ends else f"at {row['lat']:.4f}, {row['lon']:.4f}"
    return f"{row['name']} {row['direction']}, {ends}"


def flat(rows: "pl.DataFrame") -> "pl.DataFrame":
    """Without lines, and with the `stretch` in hexadecimal, since JSON and spreadsheets would round it."""
    import polars as pl

    if rows.schema.get("stretch") == pl.Int64:
        rows = rows.with_columns(
            stretch=pl.Series([f"s{abs(id):x}" for id in rows["stretch"]], dtype=pl.String)
        )
    return rows.drop("lats", "lons", strict=False)


def write_rows(rows: "pl.DataFrame", format: str | None, out: TextIO) -> None:
    """GeoJSON needs `lats` and `lons`, and gives a line for each row."""
    import polars as pl

    format = format or ("table" if out.isatty() else "jsonl")
    if format == "parquet":
        from roadstate_agent.formats.parquet import binary

        return flat(rows).write_parquet(binary(out))
    rows = rows.with_columns(pl.selectors.datetime().dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))
    if format == "table":
        out.writelines(f"{line}\n" for line in _table(rows))
    elif format == "csv":
        write_records(flat(rows).iter_rows(named=True), "csv", out, flat(rows.clear()).columns)
    elif format == "geojson":
        out.write('{"type":"FeatureCollection","features":[')
        for number, some in enumerate(rows.iter_slices(ROWS_AT_A_TIME)):
            out.write(
                ("," if number else "") + "\n" + _features(some).write_ndjson()[:-1].replace("\n", ",\n")
            )
        out.write("\n]}\n")
    else:
        out.writelines(flat(some).write_ndjson() for some in rows.iter_slices(ROWS_AT_A_TIME))
    return None


def _features(rows: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    points = rows.select("lons", "lats").with_row_index().explode("lons", "lats")
    lines = points.group_by("index", maintain_order=True).agg(coordinates=pl.concat_list("lons", "lats"))
    return lines.select(
        type=pl.lit("Feature"),
        geometry=pl.struct(type=pl.lit("LineString"), coordinates="coordinates"),
        properties=flat(rows).to_struct(),
    )


def _table(rows: "pl.DataFrame") -> list[str]:
    shown = rows.head(ROWS_IN_A_TABLE)
    if "rank" in rows.columns:
        if "changed" in rows.columns:  # One that changed is the answer, however low it now ranks.
            shown = rows.filter((rows["rank"] <= ROWS_IN_A_TABLE) | rows["changed"])
        changes = [name for name in rows.columns if name.startswith("change")]
        labels = [label(row) for row in shown.iter_rows(named=True)]
        columns = {name: shown[name].to_list() for name in (*RANKING_COLUMNS, *changes)} | {"stretch": labels}
    else:
        columns = flat(shown).to_dict(as_series=False)
    lines = map("  ".join, zip(*(_column(name, values) for name, values in columns.items()), strict=True))
    more = [f"{len(shown):,} of {len(rows):,} rows; --format csv gives all"] * (len(shown) < len(rows))
    return [line.rstrip() for line in lines] + more


def _column(name: str, values: Sequence[object]) -> list[str]:
    cells = [name, *map(_cell, values)]
    pad = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
    return [pad(cell, max(map(len, cells))) for cell in cells]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:,.1f}" if isinstance(value, float) else printable(str(value))
