"""The interval of a difference holds exactly the shifts that the permutation test accepts."""

import numpy as np
import pytest

from rulbench.evaluation.significance import LEADER_ALPHA, UnitGroups


@pytest.mark.parametrize("group_count", [8, 11, 40])
def test_permutation_test_rejects_a_shift_just_outside_the_interval_and_not_inside(group_count):
    rng = np.random.default_rng(group_count)
    labels = [f"g{index % group_count}" for index in range(90)]
    groups = UnitGroups(labels, rng.uniform(0.5, 3, 90))
    differences = rng.standard_t(3, (90, 4)) + np.array([-1, 0, 0.3, 5])
    low, high = groups.invert_test(differences, LEADER_ALPHA)
    for inside in (differences - low - 1e-5, high - 1e-5 - differences):
        assert (groups.compute_p_values(inside) > LEADER_ALPHA).all()
        assert (groups.compute_p_values(inside + 2e-5) <= LEADER_ALPHA).all()


def test_interval_of_eight_groups_is_their_range_and_that_of_seven_is_unbounded():
    differences = np.array([[3.0, -1, 4, 1, 5, 9, 2, 6]]).T
    assert UnitGroups(list("abcdefgh")).invert_test(differences, LEADER_ALPHA).tolist() == [
        [-1],
        [9],
    ]
    assert np.isinf(UnitGroups(list("abcdefg")).invert_test(differences[:7], LEADER_ALPHA)).all()
