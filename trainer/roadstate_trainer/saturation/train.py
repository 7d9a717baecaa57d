"""Fits a forecast for each lane, and scores it on the last quarter of that lane's greens."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from roadstate_agent.contract.records import format_time
from roadstate_agent.contract.units import find_timezone
from roadstate_agent.estimators.saturation.cycles import STATES, lane_key
from roadstate_agent.estimators.saturation.features import FEATURES
from roadstate_agent.estimators.saturation.forecast import MAX_HORIZON
from roadstate_agent.estimators.saturation.paper_inputs import FIELDS
from roadstate_agent.support.errors import UserError, suggest
from roadstate_trainer.export import Fitted
from roadstate_trainer.export.own import method_name
from roadstate_trainer.parallel import run_all
from roadstate_trainer.progress import track
from roadstate_trainer.saturation import own, selection
from roadstate_trainer.saturation.history import Input, settings_of
from roadstate_trainer.saturation.options import PAPER_ROWS, Fitting
from roadstate_trainer.saturation.outcomes import LaneFit
from roadstate_trainer.saturation.paper import fit as paper
from roadstate_trainer.saturation.paper.estimators import ESTIMATORS
from roadstate_trainer.saturation.samples import samples_of
from roadstate_trainer.saturation.scores import by_horizon, mean_scores, rounded
from roadstate_trainer.saturation.series import TIME, Series, read_series
from roadstate_trainer.tasks import Training

if TYPE_CHECKING:
    import polars as pl

    from roadstate_trainer.reports import Report

MIN_GREENS = 30
MIN_VALIDATED = 5
SECONDS_PER_SEARCH = {"lssvr": 1.5, "svr": 20}
SAME_CYCLE_NOTE = (
    "an identity, not a forecast: a cycle's saturation is its own converted flow over its own green, "
    "times a constant. It is scored here and is not in the model file"
)


def _shortfall(lane: Series, horizon: int) -> str | None:
    is_known = ~np.isnan(lane.targets(horizon))
    # A target that lies in the later greens cannot be trained on.
    trainable = is_known[: max(lane.validation.start - horizon, 0), -1].sum()
    if len(lane) < MIN_GREENS or trainable < MIN_VALIDATED or is_known[lane.split :, 0].sum() < MIN_VALIDATED:
        return lane.fault or f"under {MIN_GREENS} greens in a row"
    return None


def _method(options: Fitting) -> tuple[str, Any]:
    """The method's name, and the paper's estimator if it is one of those."""
    method: Any = options.method
    for name, kind in ESTIMATORS.items():
        if method == name or isinstance(method, kind):
            return name, kind(random_state=options.seed) if method == name else method
    return "auto" if method == "auto" else method_name(method), None


def _fit(lanes: list[Series], wanted: Sequence[Series], horizon: int, options: Fitting) -> list[LaneFit]:
    name, estimator = _method(options)
    with threadpool_limits(1):  # Threads add up in any order, so one seed would give several results.
        if estimator:
            rows = options.rows or PAPER_ROWS
            jobs = [paper.Job(lane, estimator, horizon, rows, options.same_cycle) for lane in wanted]
            size = sum((min(lane.split, rows) / PAPER_ROWS) ** 2 for lane in wanted)
            return run_all(paper.fit_lane, jobs, "Searching", about_s=size * SECONDS_PER_SEARCH[name])
        each = track(samples_of(lanes, {lane.site for lane in wanted}), "Fitting", len(wanted))
        if name == "auto":
            return [selection.fit_lane(samples, horizon, options.seed) for samples in each]
        return [own.fit_lane(samples, horizon, options.method) for samples in each]


def _lanes(options: Fitting) -> tuple[Input, list[Series]]:
    source = Input(options, None)
    lanes = read_series(source, settings_of(options), find_timezone(options.timezone))
    sites = {lane_key(lane.site): lane.site for lane in lanes}
    for site in options.site:
        if lane_key(site) not in sites:
            raise UserError(f"--site {site}: there is no such lane; {suggest(site, list(sites.values()))}")
    return source, lanes


def _is_asked_for(lane: Series, options: Fitting) -> bool:
    return not options.site or lane_key(lane.site) in map(lane_key, options.site)


def features(options: Fitting) -> "pl.DataFrame":
    """A row after each sound green of each lane with enough of them, and `next_saturation` to forecast."""
    import polars as pl

    lanes = [lane for lane in _lanes(options)[1] if not _shortfall(lane, 1)]
    wanted = {lane.site: lane for lane in lanes if _is_asked_for(lane, options)}
    if not wanted:
        raise UserError(f"{options.files[0]}: no lane has {MIN_GREENS} sound greens in a row")
    if _method(options)[1]:
        names, each = list(FIELDS), ((lane, paper.fields_of(lane)) for lane in wanted.values())
    else:
        names, each = (
            list(FEATURES),
            ((one.series, one.rows.astype(float)) for one in samples_of(lanes, wanted)),
        )
    return pl.concat(
        pl.DataFrame(rows.astype(np.float32), names, orient="row").select(
            pl.lit(lane.site).alias("site"),
            pl.Series("time", (1000 * lane.greens[:, TIME]).round()).cast(pl.Datetime("ms", "UTC")),
            pl.all(),
            next_saturation=pl.Series(lane.targets(1)[:, 0]).fill_nan(None),
        )
        for lane, rows in each
    )


def train(options: Fitting) -> Training:
    """Lanes with too few sound greens are left out, and named in the summary."""
    method, is_paper = _method(options)
    if not is_paper and (options.same_cycle or options.rows):
        raise UserError("--same-cycle and --rows belong to the paper's method; give --method svr or lssvr")
    horizon = options.horizon or (MAX_HORIZON if method == "auto" else 1)
    source, lanes = _lanes(options)
    shortfalls = {lane.site: why for lane in lanes if (why := _shortfall(lane, horizon))}
    asked_for = [lane for lane in lanes if _is_asked_for(lane, options)]
    left_out = {lane.site: shortfalls[lane.site] for lane in asked_for if lane.site in shortfalls}
    usable, wanted = ([lane for lane in some if lane.site not in shortfalls] for some in (lanes, asked_for))
    if not wanted:
        causes = ", ".join(f"{site}: {why}" for site, why in list(left_out.items())[:5])
        raise UserError(f"{source.files[0]}: no lane can be trained ({causes or 'none has a green'})")
    fits = sorted(_fit(usable, wanted, horizon, options), key=lambda fit: fit.trial.site)
    trials = [fit.trial for fit in fits]
    units, scores = FIELDS if is_paper else FEATURES, mean_scores(trials)
    trained_on = {
        "cycles_read": source.cycles_read,
        "greens": sum(map(len, wanted)),
        "from": format_time(min(lane.greens[0, TIME] for lane in wanted)),
        "to": format_time(max(lane.greens[-1, TIME] for lane in wanted)),
    }
    fitted = Fitted(
        task="saturation",
        method=method,
        features=list(units),
        units=list(units.values()),
        states=STATES,
        window_s=0,
        sites={fit.trial.site: fit.site for fit in fits},
        trained_on=trained_on,
        scores=scores,
        settings={"horizon": horizon, "timezone": options.timezone},
    )
    summary = {
        **trained_on,
        "skipped": source.skipped(),
        "lanes_left_out": left_out,
        "lanes": [
            rounded({"site": fit.trial.site, **fit.choices, **(fit.trial.scores() or {}), **lane.calibration})
            for fit, lane in zip(fits, wanted, strict=True)
        ],
        "horizons": by_horizon(trials),
        "validation": scores,
        **({"same_cycle": SAME_CYCLE_NOTE} if options.same_cycle else {}),
    }

    def make_report() -> "Report":
        from roadstate_trainer.saturation.report import build_report

        return build_report(method, fits, summary)

    return Training(fitted, summary, make_report)
