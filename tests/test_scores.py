import numpy as np
import pytest

from stream_lscd.scoring.comparison import LabelledSample, compute_jsd, compute_pair_scores
from stream_lscd.scoring.replacements import SedMeasurements, estimate_distances, select_representatives


def create_sample(vectors, labels):
    return LabelledSample(np.array(vectors, float), np.array(labels), np.array(labels))


EARLIER = create_sample([(1, 0), (3, 0), (2, 0), (0, 2)], [0, 0, 0, 1])
LATER = create_sample([(2, 1), (0, 1), (1, 3), (-1, 2)], [0, 1, 1, 2])


def test_pair_scores_match_worked_example():
    expected = {"jsd": 0.25, "sense_jsd": 0.25, "pdis": 0.119529, "pdiv": 0.097055}
    expected |= {"cd": 0.435316, "div": 0.052795, "apd": 0.651209, "apdp": 1.322222}
    assert compute_pair_scores(EARLIER, LATER) == pytest.approx(expected, abs=1e-6)


def test_jsd_ranges_from_zero_to_one():
    assert compute_jsd(np.array([1, 2]), np.array([2, 1, 1, 2])) == 0
    assert compute_jsd(np.array([1, 2]), np.array([7])) == 1


def test_cluster_scores_exclude_trimmed_usages():
    with_outlier = create_sample([*LATER.vectors, (-9, -9)], [*LATER.clusters, -1])
    scores, expected = compute_pair_scores(EARLIER, with_outlier), compute_pair_scores(EARLIER, LATER)
    assert [scores[name] for name in ("jsd", "pdis", "pdiv")] == [expected[name] for name in ("jsd", "pdis", "pdiv")]
    assert "jsd" not in compute_pair_scores(EARLIER, create_sample([(1, 1)], [-1]))


def compute_sed_fields(replacements, tables, senses, events=()):
    """Score two samples whose usages are all measured, with the distances `tables` and the ids `senses`."""
    samples = [create_sample(np.eye(2)[labels], labels) for labels in senses]
    indices, masks = [np.arange(len(labels)) for labels in senses], [np.ones(len(labels), bool) for labels in senses]
    return SedMeasurements(replacements, indices, list(map(np.array, tables)), "").compute_score(
        samples, masks, 2, events
    )


def list_directions(fields):
    return [[entry["word"] for entry in fields["replacements"][direction]] for direction in ("toward", "away")]


def test_sed_averages_largest_shifts_and_reports_their_sign():
    tables = [[0.5, 0.2, 0.30], [0.7, 0.2, 0.30]], [[0.2, 0.4, 0.32]]
    fields = compute_sed_fields(["jet", "axis", "thing"], tables, ([0, 0], [0]))
    assert fields["sed"] == pytest.approx(0.3)
    assert fields["replacements"] == {
        "toward": [{"word": "jet", "shift": 0.4}],
        "away": [{"word": "axis", "shift": -0.2}, {"word": "thing", "shift": -0.02}],
    }


def test_replacements_point_toward_sense_that_gained_share_although_all_distances_grew():
    tables = [[0.1, 0.5]] * 3 + [[0.5, 0.1]], [[0.4, 0.8]] * 2 + [[0.8, 0.4]] * 2
    fields = compute_sed_fields(["creek", "video"], tables, ([0, 0, 0, 1], [0, 0, 1, 1]))
    assert list_directions(fields) == [["video"], ["creek"]]


@pytest.mark.parametrize(
    ("kind", "shares", "expected"),
    [("new_sense", (0, 0.4), [["video"], ["creek"]]), ("lost_sense", (0.4, 0), [["creek"], ["video"]])],
)
def test_replacements_follow_event_instead_of_last_two_periods(kind, shares, expected):
    rows, senses = np.array([[0.1, 0.5], [0.5, 0.1]]), [[0, 1, 1], [0, 0, 1]]
    senses = senses if kind == "new_sense" else senses[::-1]
    arguments = ["creek", "video"], [rows[labels] for labels in senses], senses
    event = {"kind": kind, "sense": 1, "before": {"share": shares[0]}, "after": {"share": shares[1]}}
    assert list_directions(compute_sed_fields(*arguments)) == expected[::-1]
    assert list_directions(compute_sed_fields(*arguments, [event])) == expected


def test_mean_distance_includes_predictions_for_unmeasured_usages():
    senses = np.eye(2)
    measured = np.repeat([[0.2], [0.8]], 12, axis=0)
    measured_vectors = np.repeat(senses, 12, axis=0)
    earlier, later = estimate_distances(
        [measured] * 2, [np.vstack([measured_vectors, [sense] * 76]) for sense in senses]
    )
    assert (earlier.mean(), later.mean()) == pytest.approx((0.272, 0.728), abs=0.02)


def test_representatives_follow_the_shares_of_groups():
    vectors = np.repeat(np.eye(2), [9, 3], axis=0)
    indices = select_representatives(vectors, 4)
    assert len(set(indices.tolist())) == 4 and vectors[indices].sum(0).tolist() == [3, 1]


def test_sed_pairs_measurements_with_their_usages_when_a_sense_is_ignored():
    rng = np.random.default_rng(0)
    vectors, table, mask = rng.normal(size=(6, 4)), rng.random((3, 2)), np.arange(6) != 1
    other_vectors, other_table, other_mask = rng.normal(size=(3, 4)), rng.random((3, 2)), np.ones(3, bool)
    scattered = SedMeasurements(["a", "b"], [np.array([4, 1, 2]), np.arange(3)], [table, other_table], "")
    leading = SedMeasurements(["a", "b"], [np.arange(2), np.arange(3)], [table[[0, 2]], other_table], "")
    senses, other = np.array([0, 1, 1, 0, 0, 0]), create_sample(other_vectors, [1, 1, 0])
    included, reordered = (create_sample(vectors[rows], senses[rows]) for rows in (mask, [4, 2, 0, 3, 5]))
    actual = scattered.compute_score([included, other], [mask, other_mask], 2)
    expected = leading.compute_score([reordered, other], [np.ones(5, bool), other_mask], 2)
    assert actual == expected and actual["sed"] > 0
