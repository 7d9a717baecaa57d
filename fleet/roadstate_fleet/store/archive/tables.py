"""What the database knows of its archive. A day is a UTC day, counted from 1970."""

from msgspec import Struct
from sqlalchemy import Index

from roadstate_fleet.store.schema import table_of


class FileRow(Struct):
    """One Parquet file, which never changes."""

    name: str
    day: int
    is_live: bool  # False while it is being written, and once it is to be deleted.
    size: int
    first_time: float
    last_time: float
    first_arrival: float
    columns: str  # Those that hold a value, with spaces between.


class DayRow(Struct):
    """How much of one series and day is archived, so that a query opens only the days that matter."""

    series_id: int
    day: int
    records: int
    events: int


archive_files = table_of(FileRow, "archive_files", "name", Index("archive_files_by_day", "day"))
archive_days = table_of(DayRow, "archive_days", "series_id day", Index("archive_days_by_day", "day"))
