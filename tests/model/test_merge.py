import numpy as np
import pytest

import streamclust
from streamclust import InputError
from tests.support import as_table, blobs, squared_error

pytestmark = pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")


def test_eighths_of_a_sorted_table_merge_into_one_scan_s_result():
    rng = np.random.default_rng(0)
    rows = blobs(400_000, rng.uniform(0, 40, (20, 3)))[0] * [1, 10, 100]
    rows = rows[np.argsort(rows[:, 0])]
    tables = [as_table(part) for part in np.split(rows, 8)]
    tables[3] = tables[3].select(["c", "a", "b"])
    merged = streamclust.merge(streamclust.fit(table, 20) for table in tables)
    scale, whole = 1 / rows.std(axis=0), streamclust.fit(as_table(rows), 20)
    assert merged.summary.weights.sum() == merged.to_dict()["rows_read"] == 400_000
    np.testing.assert_allclose(merged.state.space.scale, scale)
    assert np.array_equal(merged.summary.exemplars, rows[merged.summary.row_numbers])
    assert squared_error(rows * scale, merged.centers * scale) < 1.01 * squared_error(
        rows * scale, whole.centers * scale
    )


def test_a_merged_model_knows_the_files_of_its_parts(days):
    merged = streamclust.merge([streamclust.fit(day, 4) for day in days[:2]], 3)
    assert merged.ingest(days).last_ingest.added == days[2:]
    assert len(merged.centers) == 3


@pytest.mark.parametrize(
    ("day", "options", "cause"),
    [
        (0, {}, "has counted"),
        (1, {"columns": "a"}, "has the columns"),
        (1, {"metric": "cosine"}, "metric="),
    ],
)
def test_models_that_do_not_belong_together_are_refused(days, day, options, cause):
    with pytest.raises(InputError, match=cause):
        streamclust.merge([streamclust.fit(days[0], 4), streamclust.fit(days[day], 4, **options)])


def test_models_that_treat_missing_values_differently_merge_with_a_warning():
    rows = blobs(2000)[0]
    rows[::20, 0] = np.nan
    skipping, filling = (
        streamclust.fit(as_table(rows), 4, missing=missing) for missing in ("skip", "mean")
    )
    merged = streamclust.merge([skipping, filling])
    assert any('missing="mean", but Model 1 with skip' in text for text in merged.warnings)
    assert merged.summary.weights.sum() == 1900 + 2000
    assert merged.assign(as_table(rows)).counts.rows_skipped == 100
    assert streamclust.merge([skipping, streamclust.fit(as_table(rows), 4)]).warnings == []
