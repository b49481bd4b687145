"""The wording of events, senses and quotations in tables and pages."""

import random
import string

import pytest
from serving import run_cli, serve_store

from stream_lscd import Tracker
from stream_lscd.cli.run_output import print_period
from stream_lscd.output import tables
from stream_lscd.storage.store import open_reader
from stream_lscd.web import pages


@pytest.fixture(scope="module")
def tracker(tmp_path_factory, tiny_model):
    """The money sense has 2 of the 8 usages in each of six months, and then 54 of 60."""
    rng, records = random.Random(0), []
    for month, money_count in enumerate([2] * 6 + [54], 1):
        for topic in ["money"] * money_count + ["water"] * 6:
            context = " ".join([topic] * 9)
            names = " ".join("".join(rng.choices(string.ascii_lowercase, k=3)) for _ in range(3))
            records.append({"time": f"2020-{month:02}-10", "text": f"{context} bank {context} {names}"})
    records += [{"time": f"2020-{month:02}-10", "text": "town " * 3000} for month in range(1, 8)]
    tracker = Tracker(tmp_path_factory.mktemp("state"), targets="bank", model=tiny_model, min_usages=5, sed="off")
    tracker.run(records, close=True)
    return tracker


def test_sporadic_new_sense_shows_usages_per_period_in_every_view(tracker, capsys):
    expected = "2 to 54 usages a period (25% to 90% of the word"
    for command in ("scores", "events"):
        assert expected in run_cli(command, "--state", tracker.state).stdout
    print_period(tracker.scores(period="2020-07"), tracker)
    assert expected in capsys.readouterr().out
    with serve_store(tracker.state) as http_get:
        for response in (http_get(""), http_get("alerts.atom"), http_get("word", name="bank")):
            assert expected in response.text
    assert "usage_rates" not in run_cli("events", "--state", tracker.state, "--format", "json").stdout


def test_usage_rates_count_empty_periods_and_unsampled_usages(tracker):
    [event] = [event for event in tracker.events() if event["alert"]]
    scores = [row | {"n": n} for row, n in zip(tracker.scores(), [0, 0, 0, 0, 8, 28, 2000], strict=True)]
    assert tables.format_evidence(tables.add_usage_rates(event, lambda _: scores)).startswith("1.5 to 1,800 usages")


@pytest.fixture
def report(tracker):
    with open_reader(tracker.state) as store:
        return pages._build_word_report(store, "bank")


def render_report(report):
    return pages.render_template("word_report.html", report=report)


def test_event_shows_compared_ranges(report):
    expected = "2020-01..2020-06 with 2020-07"
    assert tables.format_event_row(report["events"][0])["compared"] == expected
    assert f"Compares {expected}." in render_report(report)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "."),
        ({"kind": "name"}, ", since classified as a name."),
        ({"status": "merged", "merged_into": 7}, ", since merged into sense 7."),
    ],
)
def test_event_card_shows_current_state_of_its_sense(report, fields, expected):
    report["senses"] = [sense | fields for sense in report["senses"]]
    assert f"Sense {report['events'][0]['sense']}{expected}" in render_report(report)


def test_word_page_shows_largest_alert_if_largest_change_has_none(report):
    assert "largest alert" not in render_report(report)
    report["scores"][2]["change"] = 1.0
    assert "Its largest alert is in 2020-07" in render_report(report)


def test_sense_card_shows_small_share_and_single_period(report):
    report["senses"][0] |= {"n": 1, "first_attestation": None, "first_period": "2020-07"}
    report["senses"][1]["n"] = 1000
    assert "· &lt;1% · 2020-07 ·" in render_report(report)


@pytest.mark.parametrize(("word_count", "expected_count"), [(3, 0), (31, 2)])
def test_only_clipped_quotation_has_ellipses(report, word_count, expected_count):
    context = "word " * word_count
    text, start = f"{context}bank {context.strip()}", len(context)
    event = report["events"][0]
    event["quotations"] = [event["quotations"][0] | {"text": text, "start": start, "end": start + 4}]
    assert render_report(report | {"senses": [], "cells": [], "events": [event]}).count("…") == expected_count


@pytest.mark.parametrize("has_alert", [False, True])
def test_ranking_explains_change_above_noise_without_alert(tracker, has_alert):
    row = tracker.scores()[-1] | {"alert": has_alert, "events": [], "trend": [(0.1, False)]}
    html = pages.render_template("ranking.html", ranking=[row], period=None)
    assert ("above noise, but no alert" in html) != has_alert


@pytest.mark.parametrize(
    ("command", "expected"),
    [("scores", "Showing the latest"), ("events", "Showing the latest"), ("senses", "Stopped at")],
)
def test_truncated_table_says_which_rows_it_shows(tracker, command, expected):
    assert expected in run_cli(command, "--state", tracker.state, "--limit", "1").stderr
