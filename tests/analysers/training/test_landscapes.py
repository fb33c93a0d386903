import math

import pytest

from samples import graphs as g
from samples import training as t
from tracelens.model.errors import NotFoundError, NotRecordedError


def test_landscapes_have_a_grid_and_a_path(tmp_path, open_run):
    run = open_run(g.write_landscapes(tmp_path))
    assert [(each.first, each.last) for each in run.analyse("landscapes").items] == [(3, 5), (1, 3), (None, None)]
    found = run.analyse("landscapes/surface")
    assert (found.x, found.y, found.loss) == ([-1, 0, 1], [-0.5, 0], g.LOSS)
    assert [(point.at, point.x, point.loss) for point in found.path] == [(3, -1, 1.5), (4, -0.5, 1), (5, 0, 0.5)]
    final = run.analyse("landscapes/surface", tag="landscape_[5]")
    assert (final.path, final.end.loss, final.decomposition) == ([], 0.5, "Random")
    with pytest.raises(NotFoundError, match="no landscape other"):
        run.analyse("landscapes/surface", tag="other")


def test_a_newer_file_replaces_a_landscape_and_nan_stays_nan(tmp_path, open_run):
    t.write(t.ms_path(g.write_landscapes(tmp_path), 9), g.landscape("landscape_[5]", loss=[[math.nan] * 3] * 2))
    found = open_run(tmp_path).analyse("landscapes/surface", tag="landscape_[5]")
    assert found.model_dump(mode="json")["loss"] == [["NaN"] * 3] * 2


def test_a_run_without_one_says_how_to_record_it(tmp_path, open_run):
    t.write(t.ms_path(tmp_path), t.ramp(0, 2))
    with pytest.raises(NotRecordedError, match="SummaryLandscape"):
        open_run(tmp_path).analyse("landscapes/surface")
