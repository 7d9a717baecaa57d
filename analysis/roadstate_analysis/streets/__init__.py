"""Streets from an OpenStreetMap extract or a GTFS feed, and the matching of trips to them."""

import dataclasses
from pathlib import Path

import numpy as np
import polars as pl

from roadstate_analysis.streets.cache import Parts, cached, key_of
from roadstate_analysis.streets.geometry import Lines, Plane
from roadstate_analysis.streets.network import Streets, Turns

__all__ = ["Streets", "load_streets"]


def load_streets(map: Path | None, gtfs: Path | None) -> Streets | None:
    """Prepared once for each content of the files. With both, the map gives the stretches."""
    if not map and not gtfs:
        return None
    parts = cached(f"streets-{key_of([map, gtfs])}", lambda: _as_parts(_prepare(map, gtfs)))
    return Streets(
        plane=Plane(*parts["plane"].tolist()),
        links=Lines(parts["points"], parts["first"]),
        turns=Turns(*(parts[name] for name in Turns._fields)),
        timezone=str(parts["timezone"]) or None,
        radius_m=float(parts["radius_m"]),
        source=str(map or gtfs),
        **{name: parts[name] for name in ("cost_per_m", "ways", "stretches", "stops", "routes")},
    )


def _prepare(map: Path | None, gtfs: Path | None) -> Streets:
    if gtfs:
        from roadstate_analysis.streets.gtfs import read_feed
        from roadstate_analysis.streets.stop_to_stop import lay_out_feed

        feed = read_feed(gtfs)
    if map:
        from roadstate_analysis.streets.layout import lay_out
        from roadstate_analysis.streets.osm import read_roads

        streets = lay_out(read_roads(map))
    else:
        streets = lay_out_feed(feed)
    if not gtfs:
        return streets
    return dataclasses.replace(streets, stops=feed.stops, routes=feed.routes, timezone=feed.timezone)


def _as_parts(streets: Streets) -> Parts:
    frames = {name: part for name, part in vars(streets).items() if isinstance(part, pl.DataFrame)}
    return (
        frames
        | streets.turns._asdict()
        | {
            "plane": np.array(streets.plane),
            "points": streets.links.points,
            "first": streets.links.first,
            "cost_per_m": streets.cost_per_m,
            "timezone": streets.timezone or "",
            "radius_m": streets.radius_m,
        }
    )
