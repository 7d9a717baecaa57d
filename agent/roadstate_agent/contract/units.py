"""Inside and on the wire: km/h, vehicles per hour, occupancy 0-1, UTC. These convert at the edges."""

from datetime import tzinfo

from roadstate_agent.support.errors import UserError

HOUR_S, DAY_S = 3600, 86_400
KMH_PER_MPH = 1.609344
KMH_PER = {"kmh": 1.0, "mph": KMH_PER_MPH, "ms": 3.6, "knots": 1.852}


def find_timezone(name: str | None) -> tzinfo | None:
    """None stands for the machine's own zone."""
    if name is None:
        return None
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(f"unknown time zone '{name}'; give a name such as Europe/Dublin or UTC") from None
