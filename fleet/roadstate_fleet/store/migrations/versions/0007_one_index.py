"""One index of the records, where a live record had to change a page of each of two."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.drop_index("records_by_key")
    op.drop_index("records_by_time")
    op.create_index("records_by_time", "records", ["series_id", "time", "seq", "journal_id"], unique=True)
