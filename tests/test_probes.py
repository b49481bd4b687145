"""Training probes from labelled usages, and the bilinear classifier."""

import json

import pytest
import torch
from corpus import find_main_sense, generate_month, generate_records, write_jsonl
from serving import run_cli, serve_store

from stream_lscd import LscdError, Tracker
from stream_lscd.training.bilinear import BilinearProbe

IS_FIRM, IS_NEAR_WATER = "It refers to a <firm>.", "There is water nearby."
MONEY_TEXTS = [
    "She got a loan from the [bank].",
    "The [bank] raised its fees.",
    "He works for a big [bank].",
    "Two [banks] went bust.",
    "My [bank] sent a new card.",
]
RIVER_TEXTS = [
    "We sat on the river [bank].",
    "The stream burst its [banks].",
    "Reeds grew on the far [bank].",
    "He rowed to the [bank].",
    "The [bank] of the canal was muddy.",
]
LABEL_LINES = [
    f"{text},{proposition},{label}"
    for texts, labels in ((MONEY_TEXTS, ("yes", "no")), (RIVER_TEXTS, ("FALSE", "true")))
    for text in texts
    for proposition, label in zip((IS_FIRM, IS_NEAR_WATER), labels, strict=True)
]


def write_labels(path, lines):
    path.write_text("\n".join(["Text,Proposition,Label", *lines]))
    return path


def test_probe_answers_propositions_in_later_periods(tmp_path):
    tracker = Tracker(tmp_path / "state", targets="bank", sed="off")
    tracker.run(generate_month(1, river=15, money=5), close=True)
    path = write_labels(tmp_path / "labels.csv", [*LABEL_LINES, f"A [bank] without a label,{IS_FIRM},"])
    output = run_cli("probe", path, "--state", tracker.state).stdout
    assert "of 10 held-out labels (commonest label 50%" in output

    tracker.run(generate_month(2, river=4, money=16), close=True)
    firm_row, water_row = rows = tracker.probes()
    assert [[period["true"] for period in row["periods"]] for row in rows] == [[0.25, 0.8], [0.75, 0.2]]
    assert firm_row["accuracy"] >= 0.9 > max(water_row["controls"].values())
    assert json.loads(run_cli("probe", "--state", tracker.state, "--format", "json").stdout) == rows
    with serve_store(tracker.state) as http_get:
        assert http_get("api/probes").json()["items"] == rows
        page = http_get("word", name="bank").text
    assert "&lt;firm&gt;" in page and "true of 80% of 20" in page
    assert tracker.probe(write_labels(path, LABEL_LINES[::-1])) == rows

    rebuilt = Tracker(tmp_path / "rebuilt", period="quarter")
    rebuilt.rebuild(tracker.state, close=True)
    expected = {"period": "2020-Q1", "n": 40, "true": 0.525, "false": 0.475, "unknown": 0}
    assert rebuilt.probes()[0]["periods"] == [expected]
    tracker.ignore_sense("bank", find_main_sense(tracker, "muddy"))
    assert tracker.probes()[0]["periods"][0]["true"] > 0.25


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (LABEL_LINES[:14], "needs 3 usages of 'bank' for each of two labels, and has 5 true, 2 false"),
        ([*LABEL_LINES, f"A [bank],{IS_FIRM},maybe"], "line 22: the label is 'maybe'"),
        ([*LABEL_LINES, LABEL_LINES[0].replace("yes", "unknown")], "line 22: an earlier line"),
        ([f"A [zebra],{IS_FIRM},true"], "line 2: This store does not track 'zebra'"),
        ([f"A bank,{IS_FIRM},true"], "line 2: Mark one word"),
        (["A [bank],,true"], "line 2: it has no proposition"),
        ([], "contains no labels"),
    ],
)
def test_probe_rejects_invalid_labels_with_location(create_tracker, tmp_path, lines, message):
    tracker = create_tracker()
    tracker.run(generate_records(month_count=1))
    with pytest.raises(LscdError, match=message):
        tracker.probe(write_labels(tmp_path / "labels.csv", lines))


def test_probe_has_chance_accuracy_on_random_labels(create_tracker, tmp_path):
    tracker = create_tracker(sed="off")
    tracker.run(generate_records(month_count=1, records_per_month=90), close=True)
    labels = [
        usage | {"proposition": "It is random.", "label": ("true", "false", "unknown")[index % 3]}
        for index, usage in enumerate(tracker.usages("bank"))
    ]
    (row,) = tracker.probe(write_jsonl(tmp_path / "labels.jsonl", labels))
    assert row["controls"]["commonest_label"] == 1 / 3
    assert row["accuracy"] < 0.5 and row["periods"][0]["unknown"] > 0.1


def test_bilinear_probe_generalizes_to_unseen_propositions():
    generator = torch.Generator().manual_seed(0)
    mentions, propositions, weights = (torch.randn(count, 4, generator=generator) for count in (200, 60, 4))
    pairs = torch.cartesian_prod(torch.arange(200), torch.arange(60))
    answers = torch.column_stack([pairs, (mentions @ weights @ propositions.T > 0).flatten()])
    train_answers, test_answers = answers[pairs[:, 1] < 40], answers[pairs[:, 1] >= 40]
    classifier = BilinearProbe.from_examples(mentions, propositions, train_answers, 2, 0.1)
    predictions = classifier.compute_logits(mentions, propositions, test_answers).argmax(1)
    assert (predictions == test_answers[:, 2]).float().mean() > 0.97
