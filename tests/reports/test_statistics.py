import numpy as np
import pandas as pd
import pytest
from scipy import stats

from monai_shapes.reports.statistics import bootstrap_intervals, sign_flip_test, t_test_p
from scripts.studies.comparison_false_alarms import rates


def rows(values, *, copies=1, structure="lesion"):
    group = np.arange(len(values)).repeat(copies)
    return pd.DataFrame({"x": np.repeat(values, copies), "group": group, "structure": structure})


def normal(count, mean=0.3):
    return np.random.default_rng(1).normal(mean, 1, count)


@pytest.mark.parametrize("copies", [1, 7])
def test_interval_is_students_for_normal_groups_however_many_copies_each_holds(copies):
    values = normal(30)
    interval = bootstrap_intervals(rows(values, copies=copies), ["x"], resamples=20_000)["x"]
    assert interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()), abs=0.02)


def test_structures_weigh_the_same_however_often_they_are_absent():
    table = pd.concat([rows(np.zeros(40)), rows([1.0] * 20 + [np.nan] * 20, structure="heart")])
    assert bootstrap_intervals(table, ["x"])["x"] == (0.5, 0.5)


def test_a_few_groups_give_no_interval_and_no_significance():
    table = rows([1.0, 1.1, 1.2, 1.3], copies=50)
    assert np.isnan(bootstrap_intervals(table, ["x"])["x"]).all()
    p, interval = sign_flip_test(table, "x")
    assert p == 2 / 2**4
    assert np.isnan(interval).all()


@pytest.mark.parametrize(("groups", "tolerance"), [(10, 1e-12), (16, 0.01)])
def test_sign_flips_agree_with_scipys_exact_permutation_test(groups, tolerance):
    values = normal(groups).round(1)
    exact = stats.permutation_test([values], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert sign_flip_test(rows(values, copies=3), "x")[0] == pytest.approx(exact.pvalue, abs=tolerance)


def test_t_test_is_scipys():
    assert t_test_p(normal(5)) == pytest.approx(stats.ttest_1samp(normal(5), 0).pvalue)


@pytest.mark.parametrize("groups", [9, 40])
def test_paired_interval_ends_where_the_test_starts_to_reject(groups):
    values = normal(groups)
    table = pd.concat([rows(values, copies=2)[3:], rows(values[:6] ** 2, structure="heart")])
    _, (low, high) = sign_flip_test(table, "x")
    shifts = (low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6)
    rejected = [sign_flip_test(table.assign(x=table["x"] - shift), "x")[0] <= 0.05 for shift in shifts]
    assert rejected == [True, False, False, True]


@pytest.mark.parametrize("trials", [50, pytest.param(300, marks=pytest.mark.slow)])
def test_false_alarms_stay_at_five_percent_where_plain_t_tests_raise_many(trials):
    found = rates(trials, groups=60)
    assert found["Any verdict"] <= stats.binom.ppf(0.99, trials, 0.05) / trials
    assert found["Plain t-tests by image"] > 0.5


@pytest.mark.slow
def test_luck_in_training_is_rarely_called_better_and_a_real_gain_is():
    lucky = rates(150, luck=0.02)
    assert lucky["Better or worse"] < lucky["Any verdict"] / 2
    assert rates(30, gain=0.04)["Better or worse"] > 0.8
