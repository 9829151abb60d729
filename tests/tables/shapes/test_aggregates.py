import numpy as np
import pandas as pd
import polars as pl
import pytest

from bothworlds.tables import read_dataset
from tests.tables.helpers import get_totals, read_experiment, read_notes, read_totals

EXPECTED = {"007": (4480, 49), "b": (12_000, 1030)}
FORMS = {
    "plain": "headline,impressions,clicks\n007,4480,49\nb,12000,1030\n",
    "only other column": 'colour,Visitors,Conversions\n007,"4,480",49\nb,"12,000","1,030"\n',
    "German": "Test of May\n\nVariant;Views;Clicks;CTR\n007;4.480;49;1,1%\nb;12.000;1.030;8,6%\n",
    "tabs": "clicks\timpressions\tarm\n49.0\t4 480\t007\n1030.0\t12 000\tb\n",
    "failures": "group,converted,not_converted\n007,49,4431\nb,1030,10970\n",
    "account id": "Account ID,Ad,Impressions,Clicks\n77,007,4480,49\n77,b,12000,1030\n",
    "numeric batches": "arm,batch,n,wins\n007,2,4000,9\n007,5,480,40\nb,2,9000,30\nb,5,3000,1000\n",
    "group heading": "Group,Visitors,Conversions\n007,4480,49\nb,12000,1030\n",
    "experiment heading": "Experiment,Visitors,Conversions\n007,4480,49\nb,12000,1030\n",
    "daily": "date,variant,users,orders\n1 May,007,4000,40\n1 May,b,12000,1030\n2 May,007,480,9\n",
    "segments with subtotals": (
        "variant,device,users,orders\n007,phone,4000,40\n007,tablet,480,9\n007,All,4480,49\n"
        "b,phone,2000,30\nb,tablet,10000,1000\nb,All,12000,1030\n"
    ),
    "wide": "day,007_users,007_orders,b_users,b_orders\n1,4000,40,12000,1030\n2,480,9,,\n",
    "wide with suffixes": "Users (007),Orders (007),Users (b),Orders (b)\n4480,49,12000,1030\n",
    "two header rows": ",007,,b,\nday,users,orders,users,orders\n1,4480,49,12000,1030\n",
    "transposed": "metric,007,b\nVisitors,4480,12000\nConversions,49,1030\nRate,1.1%,8.6%\n",
    "Google Ads": (
        'Ad report\n"1 May 2026 - 31 May 2026"\nAd status,Ad,Campaign,Impr.,Clicks,CTR,Cost\n'
        'Enabled,007,Brand,"4,480",49,1.09%,12.50\nPaused,c,Brand,0,0, --,0.00\n'
        'Enabled,b,Brand,"12,000","1,030",8.58%,99.10\n'
        'Total: Ads, --, --,"16,480","1,079",6%,111.60\n'
        'Total: Account,,,"45,000","2,700",6.00%,300.00\n'
    ),
    "totals in the arm column": (
        "Ad,Impr.,Clicks\n007,4480,49\nb,12000,1030\nTotal: Display,10,1\nGrand Total:,16480,1079\n"
    ),
    "Meta": (
        "Reporting starts,Reporting ends,Ad name,Ad set name,Reach,Impressions,Link clicks\n"
        "2026-05-01,2026-05-31,,,9000,16480,1079\n2026-05-01,2026-05-31,007,UK,3000,4440,49\n"
        "2026-05-01,2026-05-31,007,US,30,40,\n2026-05-01,2026-05-31,b,UK,5000,9000,1000\n"
        "2026-05-01,2026-05-31,b,US,2000,3000,30\n"
    ),
    "Google Analytics": (
        "# ----------\n# Free form 1\n# 20260501-20260531\n# ----------\n\n"
        "Experiment variant,Total users,Key events\n,19000,1500,Grand total\n"
        "007,4480,49\nb,12000,1030\n(not set),3000,420\n"
    ),
    "fractional conversions": 'Ad,Impr.,Conversions\n007,4480,48.75\nb,12000,"1,030.00"\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_counts(form, write_file):
    assert read_totals(write_file(FORMS[form]), command="compare") == EXPECTED


def test_arm_that_is_the_sum_of_the_others_is_noted(write_file):
    path = write_file("arm,trials,successes\ncontrol,30,3\nTotal Recall,10,1\nb,10,0\nc,10,2\n")
    assert read_experiment(path).arms == ["control", "Total Recall", "b", "c"]
    assert "'control' is the sum" in read_notes(path)


def test_named_columns_and_groups(write_file):
    path = write_file("site,colour,shown,buys\nx,red,10,1\ny,red,30,3\nx,blue,20,2\n")
    dataset = read_dataset(path, arm="colour", trials="Shown", loss="buys", group="site")
    totals = {name: get_totals(counts) for name, counts in dataset.experiments.items()}
    assert totals == {"x": {"red": (10, 1), "blue": (20, 2)}, "y": {"red": (30, 3)}}
    assert (dataset.experiments["x"].outcome_name, dataset.experiments["x"].losses) == (
        "buys",
        True,
    )


def test_repeated_names_without_strata_are_separate_arms(write_file):
    path = write_file("arm,trials,successes\na,10,1\na,11,1\na (2),12,1\n")
    assert read_experiment(path).arms == ["a", "a (3)", "a (2)"]
    assert "repeat" in read_notes(path)


def test_strata_and_segments(write_file):
    counts = read_experiment(write_file(FORMS["segments with subtotals"]), by="device")
    assert counts.stratum_counts.tolist() == [[4000, 2000], [480, 10_000]]
    assert get_totals(counts.split_segments()["tablet"]) == {"007": (480, 9), "b": (10_000, 1000)}
    assert counts.select_arms(["b"]).stratum_means.tolist() == [[0.015], [0.1]]


def test_metrics_are_not_pooled():
    table = {"variation": [*"abab"], "metric": ["cart"] * 2 + ["order"] * 2, "users": [50] * 4}
    experiments = read_dataset(table | {"conversions": [9, 8, 2, 1]}).experiments
    assert get_totals(experiments["order"]) == {"a": (50, 2), "b": (50, 1)}


def test_growing_counts_may_be_cumulative():
    table = {"day": [1, 1, 2, 2, 3, 3], "variant": [*"ababab"], "users": [10, 10, 20, 20, 30, 30]}
    table["orders"] = [1, 2, 1, 3, 2, 5]
    with pytest.raises(ValueError, match="running totals"):
        read_dataset(table)
    assert read_totals(table, cumulative=True) == {"a": (30, 2), "b": (30, 5)}
    assert read_totals(table, cumulative=False) == {"a": (60, 4), "b": (60, 10)}


@pytest.mark.parametrize("spread", ["variance", "std_revenue"])
def test_pooled_moments_match_the_raw_rows(spread):
    generator = np.random.default_rng(0)
    rows = pl.DataFrame(
        {"day": np.arange(90) % 5, "arm": [*"ab"] * 45, "x": generator.gamma(2, 9, 90)}
    )
    statistic = pl.var("x") if spread == "variance" else pl.std("x")
    daily = rows.group_by("day", "arm").agg(
        n=pl.len(), mean_revenue=pl.mean("x"), **{spread: statistic}
    )
    means = read_experiment(daily.sort("day", "arm"))
    expected = rows.group_by("arm").agg(pl.len(), m=pl.mean("x"), v=pl.var("x")).sort("arm")
    np.testing.assert_allclose(
        [means.counts, means.means, means.variances], expected[:, 1:].to_numpy().T
    )
    assert means.successes is None


def test_checkpoints_with_a_shared_control(write_file):
    text = (
        "experiment_id,variant_id,metric_id,time_since_start,count_c,count_t,mean_c,mean_t,"
        "variance_c,variance_t\ne,1,1,0.5,0.0,0.0,,,,\ne,1,1,1.0,10.0,11.0,2.0,3.0,1.0,NaN\n"
        "e,1,1,2.0,20.0,21.0,2.5,3.5,1.0,1.0\ne,2,1,2.0,20.0,22.0,2.5,4.0,1.0,1.0\n"
        "e,1,2,2.0,20.0,21.0,7.0,8.0,1.0,1.0\n"
    )
    experiments = read_dataset(write_file(text)).experiments
    assert {name: get_totals(means) for name, means in experiments.items()} == {
        "metric 1": {"control": (20, 50), "variant 1": (21, 73.5), "variant 2": (22, 88)},
        "metric 2": {"control": (20, 140), "variant 1": (21, 168)},
    }


def test_pandas_index_holds_the_arms():
    counts = pd.DataFrame({"trials": [5, 6], "successes": [1, 2]}, index=["a", "b"])
    assert read_totals(counts) == {"a": (5, 1), "b": (6, 2)}


COUNTS = "arm,trials,successes\na,10,1\nb,20,2\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COUNTS + "c,5,6\n", "row 4, column 'successes': '6' is more than the row's trials"),
        (COUNTS + "c,0,1\n", "row 4, column 'successes'"),
        (COUNTS + "c,5.5,1\n", "row 4, column 'trials': '5.5' is not a count"),
        (COUNTS + "c,5,1.5\n", "row 4, column 'successes': '1.5' is not a count"),
        (COUNTS + "c,5,-1\n", "row 4, column 'successes'"),
        (COUNTS + "c,5,n/a\n", "row 4, column 'successes': 'n/a' is not a number"),
        (COUNTS + "c,5,\n", "(?s)row 4, column 'successes': the cell is empty.*--blank-as-zero"),
        (COUNTS + "c,,1\n", "row 4, column 'trials': the cell is empty"),
        (COUNTS + ",7,1\n", "row 4, column 'arm': the cell is empty"),
        (COUNTS + "Average,15,1\n", "row 4, column 'arm': .* totals row"),
        (COUNTS + "c,30,4\nYhteensä,60,7\n", "row 5, column 'arm': .* totals row"),
        (COUNTS + "Yhteensä,30,3\n", "row 4, column 'arm': .* totals row.*move it up"),
        ("arm,trials,successes\nAll arms,30,3\na,10,1\nb,20,2\n", "row 2.*totals row"),
        ("ad,impressions,clicks\na,10,\nb,10,\n", "the whole column 'clicks' is empty"),
        ("headline,shown,clicks\na,10,2\n", "no recognised trials column.*--trials"),
        ("arm,n,mean,variance\na,9,1,\nb,9,1,1\n", "row 2, column 'variance': the cell is empty"),
        ("arm,n,mean,variance\na,9,1,-1\n", "row 2, column 'variance': -1 is negative"),
    ],
)
def test_invalid_aggregates(text, message, write_file):
    with pytest.raises(ValueError, match=message):
        read_dataset(write_file(text))


def test_public_data_sets(real_data):
    assert len(read_dataset(real_data / "upworthy" / "tests.csv").experiments) == 943
    assert read_experiment(real_data / "upworthy" / "one_test.csv").counts.sum() == 27_201
    assert len(read_dataset(real_data / "asos" / "conversions.csv").experiments) == 78
