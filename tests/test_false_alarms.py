from corpus import generate_records


def test_check_reports_few_false_alarms_for_stream_with_real_change(create_tracker):
    tracker = create_tracker(model="bert-base-uncased", sed="off")
    tracker.run(generate_records(2, 40), close=True)
    assert tracker.scores("bank")[-1]["alert"]
    published_rows = tracker.scores(), tracker.events()
    result = tracker.check(rounds=100)
    assert (result["n_periods"], result["n_rows"]) == (100, 200)
    # The count is binomial. At a true rate of alpha = 0.05 it exceeds 13 with a probability of 0.0005.
    assert result["n_periods_with_alarm"] <= 13
    assert result["false_alarm_rate"] == result["n_periods_with_alarm"] / 100
    assert (tracker.scores(), tracker.events()) == published_rows


def test_check_reports_many_false_alarms_at_high_alpha(create_tracker):
    tracker = create_tracker(alpha=0.99, min_change=0, targets="bank", sed="off")
    tracker.run(generate_records(4, 40), close=True)
    assert tracker.check(rounds=20)["false_alarm_rate"] > 0.2
