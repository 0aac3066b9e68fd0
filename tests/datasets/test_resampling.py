import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulbench.datasets.parts import resampling


@pytest.mark.parametrize(("life", "ages"), [(15.0, [5, 10]), (15.1, [5, 10, 15]), (4.0, [])])
def test_age_grid_stops_before_failure(life, ages):
    assert resampling.build_age_grid(life, 5.0).tolist() == ages


def test_latest_reading_applies_from_its_own_time():
    time, values = np.array([1.0, 4.0]), np.array([10.0, 20.0])
    sampled = resampling.sample_latest_reading(time, values, np.array([1, 3.9, 4, 9]))
    assert sampled.tolist() == [10, 10, 20, 20]
    with pytest.raises(ValueError, match="before the first reading"):
        resampling.sample_latest_reading(time, values, np.array([0.5]))


@given(
    st.lists(st.tuples(st.integers(0, 40), st.floats(-9, 9) | st.just(np.nan))),
    st.sampled_from([1.0, 3.0]),
    st.sampled_from([0.5, 0.75]),
)
def test_trailing_quantile_matches_numpy(readings, width, level):
    quarters, values = np.reshape(sorted(readings), (-1, 2)).T
    time, ends = quarters / 4, np.arange(1.0, 12)
    windows = [values[(time > end - width) & (time <= end) & ~np.isnan(values)] for end in ends]
    expected = [np.quantile(window, level) if len(window) else np.nan for window in windows]
    actual = resampling.compute_trailing_quantile(time, values, ends, width, level)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_fill_forward_uses_only_earlier_values():
    values = np.array([np.nan, 3, np.nan, np.nan, 5])
    assert resampling.fill_forward(values).tolist() == [0, 3, 3, 3, 5]


@pytest.mark.parametrize(("threshold", "expected"), [(0.8, 8), (0.95, 2), (0.5, None)])
def test_first_crossing_is_interpolated(threshold, expected):
    time, values = np.array([0, 4, 7, 11, 15, 19]), np.array([1, 0.9, 0.85, 0.65, 0.82, 0.6])
    assert resampling.interpolate_crossing(time, values, threshold) == pytest.approx(expected)
