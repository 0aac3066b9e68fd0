from dataclasses import replace

import pytest
from helpers.task_factories import make_crack_task, make_fleet, make_unit
from hypothesis import given
from hypothesis import strategies as st

import rulbench
from rulbench import DataError, Facts, Fleet, Fold, RulbenchError, cross_validation, hold_out
from rulbench.model_selection import split_inner_folds

FACTS = Facts("cycles", 1.0, ("wear",))


def make_grouped_units(sizes, censored_every=10**6):
    """Make groups of units with these sizes. The first unit of each group fails."""
    return tuple(
        replace(
            make_unit(f"{g}-{i}", 5),
            group=str(g),
            life=None if (i + 1) % censored_every == 0 else 5,
        )
        for g, size in enumerate(sizes)
        for i in range(size)
    )


@given(st.integers(3, 60))
def test_cross_validation_tests_each_unit_once_and_validates_on_a_fifth(count):
    fleet = make_fleet([5] * count)
    assert sorted(name for fold in fleet.folds for name in fold.test) == sorted(fleet.by_id)
    for fold in fleet.folds:
        assert len(fold.train + fold.validation + fold.test) == count
        assert len(fold.validation) == max(1, round((count - len(fold.test)) / 5))


def test_fleet_rejects_overlapping_splits_and_rows_after_failure():
    fleet = make_fleet([5, 6, 7])
    with pytest.raises(DataError, match="at most once"):
        Fleet(fleet.facts, fleet.units, (Fold(("0",), ("1",), ("1", "2")),))
    with pytest.raises(DataError, match="not go past"):
        Fleet(fleet.facts, (make_unit(0, 5, rows=6),), ())


@given(st.lists(st.integers(1, 4), min_size=4, max_size=20))
def test_splits_keep_groups_together(sizes):
    units = make_grouped_units(sizes, censored_every=3)
    fleet = Fleet(FACTS, units, cross_validation(units))
    assert sorted(name for fold in fleet.folds for name in fold.test) == sorted(fleet.by_id)
    splits = [tuple(map(fleet.get_units, vars(fold).values())) for fold in fleet.folds]
    for inner, held_out in split_inner_folds(fleet.get_training_data(hold_out(units, ())), 4):
        splits.append(
            (inner.train + inner.censored, inner.validation + inner.censored_validation, held_out)
        )
    for parts in splits:
        groups = [{unit.group for unit in part} for part in parts]
        assert sum(map(len, groups)) == len(sizes)


def test_fleet_rejects_group_split_between_train_and_validation():
    units = make_grouped_units([6, 6])
    with pytest.raises(DataError, match="pass hold_out the units"):
        Fleet(FACTS, units, (hold_out([unit.id for unit in units], ()),))


def test_fleet_rejects_group_in_training_and_test_unless_declared():
    units = make_grouped_units([2, 2, 2])
    folds = (Fold(("0-0", "0-1"), ("1-0",), ("1-1", "2-0")),)
    with pytest.raises(DataError, match="group '1' in both training and test"):
        Fleet(FACTS, units, folds)
    assert Fleet(FACTS, units, folds, split_shares_groups=True).folds == folds
    # Every fold trains on a right-censored unit that none lists.
    units = (*units[:5], replace(units[5], life=None))
    with pytest.raises(DataError, match="group '2' in both training and test"):
        Fleet(FACTS, units, (Fold(("0-0",), ("1-0",), ("2-0",)),))


def test_folds_are_stratified_and_exclude_censored_test_units_from_training():
    units = tuple(replace(make_unit(n, 9), life=9 if n < 10 else None) for n in range(100))
    fleet = Fleet(FACTS, units, cross_validation(units))
    for fold in fleet.folds:
        data = fleet.get_training_data(fold)
        assert (len(data.units), len(data.survivors), len(data.censored_validation)) == (8, 72, 14)
        assert not {unit.id for unit in data.survivors} & set(fold.test)
    worn = replace(fleet, facts=replace(FACTS, censoring="worn"))
    assert fleet.get_evaluation_config().view == "within"
    assert worn.get_evaluation_config().view == "life"
    assert len(worn.get_test_units(fold)) == 2 and worn.get_training_data(fold).survivors == ()


def test_view_last_rejects_run_to_failure_test_units(tmp_path):
    with pytest.raises(RulbenchError, match="always predicting 0 would win"):
        rulbench.run([make_crack_task(view="last")], ["constant"], out=tmp_path)
