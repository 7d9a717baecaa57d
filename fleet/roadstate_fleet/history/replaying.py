"""The records that `replay` makes of some files, each with the name of a device."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from roadstate_agent.contract.records import Record, format_time
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.estimators.congestion.estimator import CongestionEstimator
from roadstate_agent.estimators.congestion.fix import Fix
from roadstate_agent.estimators.congestion.settings import CongestionSettings
from roadstate_agent.estimators.congestion.vehicles import Vehicles
from roadstate_agent.models import Model, parse_model
from roadstate_trainer.congestion.drives import Drive, read_drives
from roadstate_trainer.congestion.timeline import in_order_of_time
from roadstate_trainer.parallel import run_each
from roadstate_trainer.progress import track
from roadstate_trainer.readers.position_files import name_of
from roadstate_trainer.tasks import task_module

PROGRESS_STEPS = 100
FIXES_AT_ONCE = 1_000_000  # As objects they take some 200 MB.
SECONDS_A_FIX = 2.5e-4  # Less at one a second, and twice that in a sparse feed.


def replayed(task: str, model: Model | None, options: Any) -> Iterator[Record]:
    """Files that name no vehicle are each another's, unless `options.device` names the one."""
    if task != VEHICLE_TASK:
        name = options.device or name_of(options.files[0])
        return ({"device": name} | record for record in task_module(task, "replay").replay(model, options))
    drives, settings = read_drives(options), options.settings()
    if not options.device:
        drives = [drive._replace(is_named=True) for drive in drives]
        if not settings.memory and not settings.stops:  # Another machine may not see that file.
            return _side_by_side(drives, options.model or CongestionEstimator.bundled_model, settings)
    return ({"device": options.device} | record for record in _in_turn(drives, model, settings))


def _in_turn(drives: Sequence[Drive], model: Model | None, settings: CongestionSettings) -> Iterator[Record]:
    """Each fix meets the road memory as all earlier ones have left it, so this is work for one core."""
    first = min(drive.start for drive in drives)
    last = max(drive.start if drive.rows is None else drive.rows["time"][-1] for drive in drives)
    times = [format_time(first + (last - first) * step / PROGRESS_STEPS) for step in range(PROGRESS_STEPS)]
    marks = iter(track(times, "Importing"))
    mark: str | None = ""
    for _, records in in_order_of_time(drives, Vehicles(model, settings).new_estimator):
        while records and mark is not None and records[0]["time"] > mark:
            mark = next(marks, None)
        yield from records or ()
    list(marks)


def _side_by_side(drives: Sequence[Drive], model: Path, settings: CongestionSettings) -> Iterator[Record]:
    """Without a road memory, vehicles have nothing to do with each other."""
    work, jobs, count = partial(_of_vehicle, model.read_bytes(), model, settings), [], 0
    for drive in drives:
        jobs.append((drive.device, fixes := [fix for some in drive.fixes for fix in some]))
        if (count := count + len(fixes)) >= FIXES_AT_ONCE or drive is drives[-1]:
            for records in run_each(work, jobs, "Importing", about_s=count * SECONDS_A_FIX):
                yield from records
            jobs, count = [], 0


def _of_vehicle(
    model: bytes, path: Path, settings: CongestionSettings, job: tuple[str, list[Fix]]
) -> list[Record]:
    device, fixes = job
    records = CongestionEstimator(_parsed(model, path), settings).observe(fixes)
    return [record | {"device": device} for record in records]


_parsed = lru_cache(maxsize=1)(parse_model)
