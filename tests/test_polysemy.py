import numpy as np
import pytest
from corpus import generate_month
from serving import run_cli

from stream_lscd import Tracker
from stream_lscd.domain.polysemy_grid import SAMPLE_SIZE, PolysemyGrid, compute_coverage


def test_coverage_matches_published_formula():
    assert compute_coverage([3, 7, 10], 2) == 0.5625
    assert compute_coverage([1, 4, 7], 2) == 0.296875


def test_score_equals_mean_over_fixed_size_samples():
    rng = np.random.default_rng(0)
    grid, vectors = PolysemyGrid.from_vectors(rng.normal(size=(60, 8))), rng.normal(size=(300, 8))
    sample_scores = [grid.compute_score(rng.permutation(vectors)[:SAMPLE_SIZE]) for _ in range(300)]
    assert grid.compute_score(vectors) == pytest.approx(np.mean(sample_scores), rel=0.01)
    assert grid.compute_score(vectors[: SAMPLE_SIZE - 1]) is None
    assert grid.compute_score(vectors[[0] * 40]) == pytest.approx(compute_coverage([1] * 5, 2))


def test_second_sense_raises_score_and_occupies_separate_cell(tmp_path):
    tracker = Tracker(tmp_path, targets="bank", sed="off")
    tracker.run(
        generate_month(1, money=40) + generate_month(2, money=20, river=20) + generate_month(3, money=12), close=True
    )
    one_sense_score, two_sense_score, small_sample_score = (row["polysemy"] for row in tracker.scores())
    assert two_sense_score > 1.2 * one_sense_score
    assert small_sample_score is None
    cells = tracker.polysemy("bank")
    assert (cells[0]["period"], cells[0]["polysemy"]) == ("2020-02", two_sense_score)
    quotations = [cell["quotation"]["text"] for cell in cells[:2]]
    assert {"loan" in text or "account" in text for text in quotations} == {True, False}
    output = run_cli("polysemy", "bank", "--period", "2020-01", "--state", tmp_path).stdout
    assert "[bank]" in output and "river" not in output
