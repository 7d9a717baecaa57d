import itertools

import numpy as np
import pytest

from roadstate_trainer.freeway.clustering import Clusterer
from tests.support.commands import real_data, refusal, roadstate
from tests.support.stations import (
    REAL_FOLDERS,
    centre_shift,
    replayed,
    state_errors,
    trained,
    week_of_single_loops,
    with_outliers,
)

STATIONS = {"pems_timeseries_d12": 4, "pems_raw30s_d05": 5}


def inputs(folder, scratch):
    """A week of those that are slow to read."""
    if folder == "pems_raw30s_d12":
        return [week_of_single_loops(scratch)]
    path = real_data(f"freeway/{folder}")
    return sorted(path.glob("*/1_*.xlsx")) if folder == "pems_timeseries_d12" else [path]


@pytest.mark.parametrize("folder", REAL_FOLDERS)
def test_on_every_real_station_fast_is_never_congested_and_slow_always_is(tmp_path, folder):
    words, model = (*inputs(folder, tmp_path), *REAL_FOLDERS[folder]), tmp_path / "m.json"
    sites = {station["site"] for station in trained(model, *words)["stations"]}
    assert len(sites) == STATIONS.get(folder, 1)
    for site, records in itertools.groupby(replayed(*words, "--model", model), lambda record: record["site"]):
        if site in sites:
            false, missed = state_errors(records)
            assert false <= 0.001 and missed <= 0.01, site


def test_the_quiet_english_road_is_congested_only_by_the_published_rule(tmp_path):
    shares, folder = [], real_data("freeway/uk_tris")
    for form in ((), ("--two-fits",)):
        trained(tmp_path / "m.json", folder, *form)
        shares.append(roadstate("evaluate", tmp_path / "m.json", folder, "--json").json["congested"])
    assert shares[0] < 0.01 and shares[1] == pytest.approx(0.072, abs=0.002)


def test_a_real_report_of_flow_alone_is_refused(tmp_path):
    folder = real_data("freeway/pems_timeseries_perlane")
    assert "flow only" in refusal("train", "freeway", folder, "--out", tmp_path / "m.json")


@pytest.mark.parametrize("station", ["1202278", "1202353", "1212001", "1219461"])
def test_outliers_move_a_real_stations_improved_centres_a_third_as_far(station):
    files = [real_data(f"freeway/pems_timeseries_d12/{station}/3_{kind}.xlsx") for kind in ("flow", "speed")]
    windows = roadstate("replay", "--task=freeway", "--raw", *files).records
    rows = np.array([(w["flow_vph"], w["speed_kmh"]) for w in windows if "reason" not in w])
    plain, improved = (
        centre_shift(*(Clusterer(x, method, 0).fit(7).centres for x in (rows, with_outliers(rows, 0))), rows)
        for method in ("fcm", "improved-fcm")
    )
    assert improved <= plain / 3
