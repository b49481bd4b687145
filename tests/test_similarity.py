import numpy as np
import pytest
from corpus import generate_records

from stream_lscd.analysis import similarity
from stream_lscd.domain.arrays import normalize_vectors


def test_similar_matches_brute_force_search_across_blocks_and_words(create_tracker, monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_VECTORS", 100)
    tracker = create_tracker(sed="off")
    tracker.run(generate_records(4, 70), close=True)
    usages = list(tracker.usages(vectors=True))
    text, start, end = (usages[100][name] for name in ("text", "start", "end"))
    rows = tracker.similar(f"{text[:start]}[{text[start:end]}]{text[end:]}", count=20, all_words=True)[:20]
    vectors = normalize_vectors(np.array([usage["vector"] for usage in usages]))
    expected = np.sort(vectors @ vectors[100])[::-1][:20]
    assert rows[0]["text"] == text
    assert [row["similarity"] for row in rows] == pytest.approx(expected, abs=0.005)
