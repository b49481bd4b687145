from corpus import generate_records


def test_frames_keep_columns_and_types_without_values(create_tracker):
    tracker = create_tracker(sed="off")
    tracker.run(generate_records(2))
    scores = tracker.frame("scores", word="bank")
    assert scores["n"].tolist() == [14]
    assert scores["change"].dtype == float
    assert str(tracker.frame("usages")["sense"].dtype) == "Int64"
    assert "kind" in tracker.frame("events")
