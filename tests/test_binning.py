import numpy as np
import pytest
import scipy.sparse

from fastgbdt._core.draws import row_priorities
from fastgbdt.data.encoding import learn_and_encode
from fastgbdt.data.targets import Targets
from fastgbdt.training.rules import dataset_for
from fastgbdt.training.settings import Settings


def dataset_of(X, **settings):
    schema, matrix = learn_and_encode(X)
    targets = Targets(np.zeros((1, X.shape[0])))
    return dataset_for(matrix, schema, targets, [], Settings(n_threads=2, **settings), 1)


def edges_of(dataset):
    record = dataset.features[0]
    return dataset.edges[record["cell_start"] :][: record["n_ordered"]]


def draw_column(rng, n_rows):
    x = rng.choice([rng.normal, rng.standard_cauchy, rng.random])(size=n_rows)
    x = x * 10.0 ** rng.choice([0, -50, 200]) + rng.choice([0, 0, 1.7e9])
    x = rng.choice(x[: rng.choice([3, 200, 2000, n_rows])], n_rows)
    for special in (0, -0.0, np.nan, np.inf, -np.inf):
        x[rng.random(n_rows) < rng.choice([0, 0, 0.01, 0.4])] = special
    return x


@pytest.mark.parametrize("seed", range(40))
def test_bins_agree_with_a_binary_search(seed):
    rng = np.random.default_rng(seed)
    x, max_bins = draw_column(rng, rng.choice([50, 5000, 40_000])), rng.choice([2, 16, 255, 1000])
    dataset = dataset_of(x[:, None], max_bins=int(max_bins))
    distinct = np.unique(x[~np.isnan(x)])
    if len(distinct) + np.isnan(x).any() < 2:
        assert len(dataset.features) == 0
        return
    edges = edges_of(dataset)
    assert (edges[1:] > edges[:-1]).all()
    assert min(len(distinct), max_bins) / 3 <= len(edges) <= max_bins
    np.testing.assert_array_equal(
        dataset.arrays.at(dataset.features["codes"][0]), edges.searchsorted(x)
    )
    if len(distinct) <= max_bins:
        np.testing.assert_array_equal(edges.searchsorted(distinct), np.arange(len(distinct)))


@pytest.mark.parametrize("seed", range(25))
def test_presorted_rows_agree_with_a_stable_sort(seed):
    rng = np.random.default_rng(seed)
    x = np.append(draw_column(rng, rng.choice([50, 5000, 70_000])), [1, 2])
    dataset = dataset_of(x[:, None], split_method="exact")
    bins = edges_of(dataset).searchsorted(x)
    sorted_rows = dataset.arrays.at(dataset.features["sorted_rows"][0]).view(np.uint32)
    for place, (start, size, value) in enumerate(dataset.slices[: len(edges_of(dataset))]):
        rows = np.flatnonzero(bins == place)
        if not size:
            assert (x[rows] == value).all()
            continue
        entries = sorted_rows[start : start + size]
        rows = rows[x[rows].argsort(kind="stable")]
        np.testing.assert_array_equal(entries & 0x7FFFFFFF, rows)
        np.testing.assert_array_equal(entries[1:] >> 31, x[rows][1:] > x[rows][:-1])


def test_bins_hold_similar_counts_and_narrow_in_the_tails():
    x = np.random.default_rng(0).lognormal(size=300_000)
    shares = np.bincount(edges_of(dataset_of(x[:, None])).searchsorted(x)) / len(x)
    assert len(shares) == 255
    assert shares.max() < 1.6 / 255
    assert max(shares[0], shares[-1]) < 0.0005


@pytest.mark.parametrize("usual", [0, 999])
def test_a_handful_of_rows_is_not_lost(usual):
    x = np.full(400_000, float(usual))
    x[[5, 70_000, 399_999]] = usual + np.array([-1, 1, 2])
    assert edges_of(dataset_of(x[:, None])).tolist() == [*(usual + np.arange(-0.5, 2)), np.inf]


def test_exact_search_keeps_a_column_whose_sample_shows_one_value():
    x = np.ones(100_000)
    rows = row_priorities(len(x), None, 0)[:-1].argsort()[-2000:]  # the last to be sampled
    x[rows] += np.arange(2000)
    assert len(dataset_of(x[:, None], split_method="exact").features) == 1


def test_frequent_values_have_slices_that_need_no_walk():
    x = np.random.default_rng(0).normal(size=200_000).clip(-0.5, 1)
    x[::4] = 0.123
    assert dataset_of(x[:, None], split_method="exact").slices["size"].max() < 1000


@pytest.mark.parametrize("max_bins", [8, 32, 100, 255])
def test_the_value_that_a_column_is_capped_at_has_its_own_bin(max_bins):
    x = np.random.default_rng(0).normal(size=8000).clip(-0.5, 0.7)
    x[::4] = 0.123
    assert edges_of(dataset_of(x[:, None], max_bins=max_bins))[-2] > x[x < 0.7].max()


def test_one_hot_columns_share_a_byte():
    X = np.eye(40)[np.random.default_rng(0).integers(0, 40, 5000)]
    assert dataset_of(X).groups["n_columns"].tolist() == [1]


def test_a_wide_sparse_table_keeps_only_its_entries():
    X = scipy.sparse.random_array((20_000, 30_000), density=1e-4, rng=0, format="csr")
    dataset = dataset_of(X)
    assert dataset.features["code_rows"].all()
    assert dataset.features["n_codes"].sum() == X.nnz
