import numpy as np
import pytest
from sklearn.cluster import AffinityPropagation
from sklearn.metrics import adjusted_rand_score

from stream_lscd.clustering import affinity
from stream_lscd.domain.arrays import normalize_vectors


def generate_blobs(n, seed):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(5, 16))[rng.integers(5, size=n)] + rng.normal(size=(n, 16))).astype(np.float32)


@pytest.mark.parametrize(
    ("n", "damping", "preference"), [(40, 0.7, None), (150, 0.9, None), (450, 0.7, None), (200, 0.7, -1.0)]
)
@pytest.mark.parametrize("seed", range(3))
def test_partition_equals_scikit_learn(n, damping, preference, seed):
    points = generate_blobs(n, seed)
    units = normalize_vectors(points.astype(np.float64))
    reference = AffinityPropagation(affinity="precomputed", damping=damping, preference=preference, random_state=0)
    [labels] = affinity.cluster_point_sets([points], preference, damping)
    assert adjusted_rand_score(reference.fit_predict(units @ units.T), labels) == 1


def test_labels_do_not_depend_on_other_sets_in_the_batch():
    point_sets = [generate_blobs(n, seed) for seed, n in enumerate([3, 20, 21, 30, 31, 32, 50, 60, 64, 100, 120])]
    batch_labels = affinity.cluster_point_sets(point_sets, None, 0.7)
    for points, labels in zip(point_sets, batch_labels, strict=True):
        assert np.array_equal(affinity.cluster_point_sets([points], None, 0.7)[0], labels)


@pytest.mark.parametrize("n", [1, 2, 8])
@pytest.mark.parametrize("preference", [None, 0.6])
def test_identical_points_form_one_cluster(n, preference):
    assert affinity.cluster_point_sets([np.ones((n, 4), np.float32)], preference, 0.7)[0].tolist() == [0] * n


def test_tie_break_resolves_symmetric_pairs():
    points = np.array([[1, 0.1, 0], [1, -0.1, 0], [0, 0.1, 1], [0, -0.1, 1]], np.float32)
    assert affinity.cluster_point_sets([points], 0.5, 0.7)[0].tolist() == [0, 0, 1, 1]


def test_all_points_form_one_cluster_without_exemplars(monkeypatch):
    monkeypatch.setattr(affinity, "MAX_ITERATIONS", 1)
    assert set(affinity.cluster_point_sets([generate_blobs(30, 0)], -50.0, 0.9)[0].tolist()) == {0}
