"""The tables. Times are seconds since 1970, by the collector's clock unless they are a record's `time`.

A change here needs a new file in migrations/versions; a test compares the two.
"""

from typing import Any, get_args

from msgspec import Struct, structs
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# SQLite numbers rows by itself only for a key of exactly this type.
ID = BigInteger().with_variant(Integer, "sqlite")
SQL_TYPES: dict[type, Any] = {int: ID, float: Double(), str: Text(), bool: Boolean(), bytes: LargeBinary()}


def table_of(row: type[Struct], name: str, key: str, *indexes: Index, serial: bool = False) -> Table:
    """A column for each field of `row`. A `serial` table has an `id` before them, which counts up."""
    columns: list[Column[Any]] = [Column("id", ID, primary_key=True)] if serial else []
    for field in structs.fields(row):
        kind, *none = get_args(field.type) or [field.type]
        is_key = field.name in key.split()
        columns.append(
            Column(field.name, SQL_TYPES[kind], nullable=bool(none), primary_key=is_key, autoincrement=False)
        )
    return Table(name, metadata, *columns, *indexes)


def index_where(name: str, condition: str, *columns: str) -> Index:
    """An index of only the rows that meet the condition.

    Migrations make the indexes. A dialect's own option here would make every command load that dialect.
    """
    return Index(name, *columns, info={"where": condition})


class DeviceRow(Struct, gc=False):
    """A device's link and its totals."""

    name: str
    last_seen: float | None = None
    said_online: bool | None = None  # None until a status is seen.
    online_until: float = 0.0
    watched: bool = False  # It has been online, and its going has not been dealt with yet.
    roadside: bool = False
    heartbeat_s: float = 30.0
    data_saver: bool = False
    stored: int = 0
    missing: int = 0
    lost: int = 0
    conflicts: int = 0
    twin_at: float | None = None  # When two devices last spoke under this name.
    back_at: float = 0.0  # When it last returned after being away.
    ahead_at: float | None = None  # When it last sent a record that was dated in the future.
    label: str | None = None  # Its display name.
    retired: float | None = None
    revoked: bool = False  # The broker is to retain nothing of it.
    wanted_models: str = ""  # Like a status's `models`, but what the pushes say that it should run.


class StatusRow(Struct, gc=False):
    """A device's last heartbeat."""

    device: str
    received: float = 0.0
    sessions: str = "[]"  # The latest few as [session, uptime_s], the current one last.
    body: str = "{}"
    version: str | None = None
    tasks: str = ""
    models: str = ""
    problem: str | None = None
    backlog: int = 0
    clock_error_s: float | None = None
    places: str = "[]"  # What `places` holds for this device, to notice a change cheaply.


class PlaceRow(Struct, gc=False):
    """A configured position. An empty site stands for every site of the stream."""

    device: str
    stream: str
    site: str
    lat: float
    lon: float


class JournalRow(Struct, gc=False):
    """Which records of one run of an agent are stored, missing or lost."""

    key: str  # device/journal
    id: int
    device: str
    name: str
    held: str = "[]"  # Spans ever stored. Retention leaves them, so deleted records are not fetched again.
    gone: str = "[]"  # Spans that the device no longer has, and that never arrived.
    gone_by: str | None = None  # The session on whose word all of that is gone.
    last: int = 0  # The highest `seq` that is known to have been made.
    sent: int | None = None
    missing: int = 0
    lost: int = 0
    ask_at: float | None = None
    ask_through: int = 0
    asks: int = 0


class SeriesRow(Struct, gc=False):
    """One stream of a device, or one site of it, with its latest state."""

    key: str  # device/stream/site
    id: int
    device: str
    stream: str
    site: str
    task: str
    journal_id: int = 0
    seq: int = 0
    time: float = 0.0
    received: float = 0.0
    known_at: float = 0.0  # The latest moment at which this is known to have been the device's state.
    fresh_until: float = 0.0
    lat: float | None = None
    lon: float | None = None
    body: str | None = None
    state: str | None = None


class RecordRow(Struct):
    """A record, with its `body` as it was sent."""

    journal_id: int
    seq: int
    series_id: int
    time: float
    received: float
    event: str | None
    body: str


class AlertRow(Struct):
    """One episode of a queue, a fault, a silence or an outage of the broker."""

    id: int
    kind: str
    device: str
    received: float
    started: float
    ended: float | None = None
    unseen: bool = False  # Nobody saw it end.
    pending: bool = False  # Not shown yet, since what is still on its way may end it.
    told: bool = False  # Its start was news, so its end is too.
    reason: str | None = None
    series_id: int | None = None
    journal_id: int | None = None  # The latest run of the agent that has said so.
    marks: str = "[]"  # The records that it rests on; see alerts/marks.py.
    through: float = 0.0  # The latest of their own times.
    checked: float = 0.0  # When it was last compared with the present.
    body: str | None = None
    acknowledged: float | None = None
    note: str = ""


class NoticeRow(Struct):
    """The start or end of an alert, kept for some hours for those who are to be told."""

    id: int
    received: float
    subject: str  # The same for every episode of one kind at one sensor.
    flapping: bool
    body: str


class ChannelRow(Struct):
    """How far the webhook, or one `--notify` address, has got through the notices."""

    name: str
    through_id: int = 0
    flapping_through_id: int = 0
    due_at: float = 0.0
    attempts: int = 0


class SetAsideRow(Struct):
    """A message that was refused, and why."""

    received: float
    topic: str
    kind: str
    reason: str
    excerpt: str


class CounterRow(Struct):
    """A total that only rises."""

    name: str
    value: int = 0


class SettingRow(Struct):
    """See settings.py."""

    name: str
    value: str


class CollectorRow(Struct):
    """A running collector."""

    name: str
    seen: float
    stored_through: float  # Every message that it received before this is in the database.
    connected_since: float | None
    problem: str | None


class MemoryRow(Struct):
    """A part of what the live feed's estimator has learnt of the roads, in that estimator's format."""

    data: bytes


devices = table_of(DeviceRow, "devices", "name")
statuses = table_of(StatusRow, "statuses", "device")
places = table_of(PlaceRow, "places", "device stream site")
journals = table_of(
    JournalRow,
    "journals",
    "key",
    Index("journals_by_id", "id", unique=True),
    index_where("journals_to_ask", "ask_at IS NOT NULL", "device"),
    index_where("journals_unfinished", "last > sent", "device"),
)
series = table_of(
    SeriesRow, "series", "key", Index("series_by_id", "id", unique=True), Index("series_by_device", "device")
)
records = table_of(
    RecordRow,
    "records",
    "",
    # The only full index, as each costs a page for every live record. `journals.held` keeps a key unique.
    Index("records_by_time", "series_id", "time", "seq", "journal_id", unique=True),
    index_where("records_of_events", "event IS NOT NULL", "series_id", "time"),
    serial=True,
)
alerts = table_of(
    AlertRow,
    "alerts",
    "id",
    Index("alerts_by_device", "device", "started"),
    Index("alerts_by_end", "ended", "started"),
    Index("alerts_by_start", "started"),
    Index("alerts_by_series", "series_id", "through"),
)
notices = table_of(NoticeRow, "notices", "id", Index("notices_by_subject", "subject", "received"))
channels = table_of(ChannelRow, "channels", "name")
set_aside = table_of(SetAsideRow, "set_aside", "", serial=True)
counters = table_of(CounterRow, "counters", "name")
settings = table_of(SettingRow, "settings", "name")
road_memory = table_of(MemoryRow, "road_memory", "", serial=True)
collectors = table_of(CollectorRow, "collectors", "name")
