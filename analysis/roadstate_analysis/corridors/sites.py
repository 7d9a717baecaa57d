"""Where the stations stand: a plain table of sites, or Caltrans PeMS's station metadata as it comes."""

from pathlib import Path

import polars as pl

from roadstate_agent.contract.units import KMH_PER_MPH
from roadstate_agent.support.errors import UserError, suggest
from roadstate_trainer.readers.options import NoSuchColumn, ReadOptions
from roadstate_trainer.readers.tables import Table, plain, read_table

SCHEMA = pl.Schema(
    {
        "site": pl.String,
        "corridor": pl.String,
        "position_km": pl.Float64,
        "name": pl.String,
        "device": pl.String,
        "lat": pl.Float64,
        "lon": pl.Float64,
    }
)
ROLES = {
    "site": ("site", "station", "id", "station id", "vds"),
    "position_km": ("position_km", "km", "chainage km"),
    "postmile": ("abs_pm",),
    "position_miles": ("position_mi", "position_miles", "miles", "milepost"),
    "corridor": ("corridor", "road", "fwy"),
    "direction": ("direction", "dir"),
    "type": ("type",),
    "name": ("name",),
    "device": ("device",),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude"),
}
ONLY_CORRIDOR = "corridor"


def read_sites(path: Path) -> pl.DataFrame:
    """A row for each site. One without a position, such as a ramp's, is on no corridor."""
    table = read_table(path, ROLES, required=["site"], options=ReadOptions())
    texts = {
        role: table.text(role)
        for role in ("site", "corridor", "direction", "name", "device")
        if table.has(role)
    }
    numbers = {role: table.numbers(role, below=1000) for role in ("lat", "lon") if table.has(role)}
    frame = pl.DataFrame(texts | numbers | {"position_km": _positions_km(table)}).drop_nulls("site")
    parts = [role for role in ("corridor", "direction") if role in texts]
    corridor = (
        pl.concat_str(parts, separator=" ", ignore_nulls=True).replace("", ONLY_CORRIDOR)
        if parts
        else pl.lit(ONLY_CORRIDOR)
    )
    frame = pl.concat(
        [pl.DataFrame(schema=SCHEMA), frame.with_columns(corridor=corridor)], how="diagonal_relaxed"
    )
    first_spelling = pl.col("corridor").first().over(pl.col("corridor").str.to_lowercase())
    frame = frame.select(SCHEMA.names()).with_columns(first_spelling).unique(maintain_order=True)
    twice = frame.filter(pl.struct("device", "corridor", pl.col("site").str.to_lowercase()).is_duplicated())
    if len(twice):
        raise UserError(f"{path}: the site '{twice['site'][0]}' is listed twice, with different values")
    return frame


def _positions_km(table: Table) -> pl.Series:
    if table.has("position_km"):
        return table.numbers("position_km", below=1000)
    if table.has("position_miles"):
        return table.numbers("position_miles", below=1000) * KMH_PER_MPH
    if not (table.has("postmile") and table.has("direction")):
        raise NoSuchColumn(
            f"{table.path}: no column 'position_km' (or 'position_miles') among: {table.listed()}"
        )
    # PeMS's postmiles rise northward and eastward, and its list holds ramps and carpool lanes too.
    km = table.numbers("postmile", below=1000) * KMH_PER_MPH
    km = km.zip_with(table.text("direction").str.to_uppercase().is_in(["N", "E"]).fill_null(True), -km)
    return km.set(table.text("type").str.to_uppercase().ne_missing("ML"), None) if table.has("type") else km


def placed(
    windows: pl.DataFrame, sites: pl.DataFrame | None, corridor: str | None
) -> tuple[pl.DataFrame, dict[str, str]]:
    """One corridor's `site`, `name`, `corridor` and `position_km`, and why each other station is left out."""
    own = windows.group_by("site").agg(pl.col("position_km").drop_nulls().first(), pl.col("device").first())
    if sites is None:
        if not own["position_km"].count():
            raise UserError("the stations have no positions; add a column position_km, or give --sites")
        sites = pl.DataFrame(schema=SCHEMA)
    found = listed(own, sites)
    chosen = _chosen(found.drop_nulls("listed_km")["corridor"].unique().sort().to_list(), corridor)
    found = found.filter(pl.col("corridor").is_null() | pl.col("corridor").eq_missing(chosen))
    # Two sources may count from different origins, so one of them places all the stations.
    is_ramp = pl.col("corridor").is_not_null() & pl.col("listed_km").is_null()
    is_own = not corridor and found["position_km"].count() > found["listed_km"].count()
    found = found.with_columns(position_km=pl.when(~is_ramp).then("position_km" if is_own else "listed_km"))
    why = pl.when(is_ramp).then(pl.lit("no position on the main line")).otherwise(pl.lit("no position"))
    left_out = dict(found.filter(pl.col("position_km").is_null()).select("site", why).sort("site").rows())
    stations = found.drop_nulls("position_km").select(
        "site", "name", "position_km", corridor=pl.lit(chosen, pl.String)
    )
    return stations.sort("position_km", "site"), left_out


def listed(own: pl.DataFrame, sites: pl.DataFrame) -> pl.DataFrame:
    """Adds `corridor`, `name` and `listed_km` to rows of `device` and `site`, where `sites` has them."""
    site, device = pl.col("site").str.to_lowercase(), pl.col("device").str.to_lowercase()
    keys = pl.concat_str(device, site, separator="/", ignore_nulls=True)
    known = sites.select("corridor", "name", listed_km="position_km", key=keys)
    with_device = pl.concat_str(device, site, separator="/")
    # History calls a site `device/site` where several devices use its name.
    bare = site.str.strip_prefix(device.fill_null("") + "/")
    candidates = [pl.when(one.is_in(known["key"].implode())).then(one) for one in (with_device, site, bare)]
    return own.with_columns(key=pl.coalesce(candidates)).join(known, on="key", how="left")


def _chosen(names: list[str], wanted: str | None) -> str | None:
    if wanted is None:
        if len(names) > 1:
            raise UserError(
                f"the stations lie on several corridors; give --corridor and one of: {', '.join(names)}"
            )
        return names[0] if names else None
    for name in names:
        if plain(name) == plain(wanted):
            return name
    hint = suggest(wanted, names) if names else "--sites names none for these stations"
    raise UserError(f"--corridor: there is no corridor '{wanted}'; {hint}")
