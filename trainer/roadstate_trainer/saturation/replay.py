"""History through the agent's estimator."""

import sys
from collections.abc import Iterator
from itertools import chain

from roadstate_agent.contract.records import Record, format_time
from roadstate_agent.estimators.saturation.cycles import MAX_SITES, TABLE_COLUMNS, Cycle
from roadstate_agent.estimators.saturation.estimator import SaturationEstimator
from roadstate_agent.models import Model
from roadstate_agent.support.errors import UserError
from roadstate_trainer.saturation.bulk import BulkEstimator, in_batches
from roadstate_trainer.saturation.history import Input, settings_of
from roadstate_trainer.saturation.options import Reading


def records_of(source: Input, estimator: SaturationEstimator) -> Iterator[list[Record]]:
    """What the agent would publish, some at a time."""
    for cycles in in_batches(source.cycles()):
        yield estimator.observe(cycles)
        if estimator.counts["cycles_over_lane_limit"]:
            raise UserError(f"{source.files[0]}: over the limit of {MAX_SITES} lanes; split the input")
    source.counts.update(estimator.counts)


def _input(model: Model | None, options: Reading) -> Input:
    """A progress bar would garble records that are printed to the same terminal."""
    return Input(options, model, shows_progress=not sys.stdout.isatty())


def replay(model: Model | None, options: Reading) -> Iterator[Record]:
    """Without a model, the forecasts are provisional."""
    estimator, source = BulkEstimator(model, settings_of(options)), _input(model, options)
    yield from chain.from_iterable(records_of(source, estimator))
    source.tell_skipped()


def _as_row(cycle: Cycle) -> Record:
    values = zip(list(TABLE_COLUMNS)[2:], cycle[2:], strict=False)
    numbers = {name: value for name, value in values if value is not None}
    return {"time": format_time(cycle.time), "site": cycle.site, **numbers}


def raw(options: Reading) -> Iterator[Record]:
    """Rows of the plain table, with skipped phases."""
    source = _input(None, options)
    for cycles in source.cycles():
        yield from map(_as_row, cycles)
    source.tell_skipped()
