"""What people say about an alert."""

import time

from sqlalchemy import update

from roadstate_agent.support.errors import UserError
from roadstate_fleet.store.database import Database
from roadstate_fleet.store.schema import alerts

MAX_NOTE_LENGTH = 500


def acknowledge(database: Database, alert_id: int, note: str = "") -> None:
    """Marks an alert as seen to. It stays active until its cause ends."""
    if len(note := " ".join(note.replace("\0", " ").split())) > MAX_NOTE_LENGTH:
        raise UserError(f"a note has at most {MAX_NOTE_LENGTH} characters")
    with database.write() as connection:
        change = update(alerts).where(alerts.c.id == alert_id).values(acknowledged=time.time(), note=note)
        if not (0 < alert_id < 2**63 and connection.execute(change).rowcount):
            raise UserError(f"there is no alert {alert_id}")
