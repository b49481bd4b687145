"""The HTTP server, in a real child process."""

import csv
import io
import json
import re
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import feedparser
import pytest
from brokers import Redis, wait_until
from corpus import generate_records
from prometheus_client.parser import text_string_to_metric_families
from serving import CLI_COMMAND, MARKUP_WORD, run_cli, serve_store, start_server

from stream_lscd import Results, Tracker
from stream_lscd.analysis import status
from stream_lscd.storage.store import open_reader

TOKEN = "a-long-enough-secret"


def fetch_all_rows(http_get, path, **parameters):
    """Follow the cursor to the last page, and check that the page after it is empty."""
    rows, has_more = [], True
    while has_more:
        page = http_get(path, **parameters).json()
        rows += page["items"]
        has_more = page["has_more"]
        parameters |= {"after": page["next"], "store": page["store"]}
    assert http_get(path, **parameters).json()["items"] == []
    return rows


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("scores", {"limit": 2}),
        ("events", {"limit": 2}),
        ("senses", {}),
        ("usages", {"limit": 77}),
        ("rejects", {"limit": 2}),
    ],
)
def test_json_csv_and_openapi_schema_match_python_api(store_with_alerts, http_get, name, parameters):
    open_period = "2020-05"
    expected_rows = [row for row in getattr(Results(store_with_alerts), name)() if row.get("period") != open_period]
    assert expected_rows
    assert sorted(fetch_all_rows(http_get, f"api/{name}", **parameters), key=str) == sorted(expected_rows, key=str)
    header, *csv_rows = csv.reader(io.StringIO(http_get(f"api/{name}", format="csv", **parameters).text))
    assert header == list(expected_rows[0])
    assert len(csv_rows) == len(expected_rows)
    assert not any(cell.startswith("=") for row in csv_rows for cell in row)
    schema = http_get("openapi.json").json()["components"]["schemas"][name.removesuffix("s").title()]
    assert list(schema["properties"]) == header


def test_word_and_period_filters_select_rows(http_get):
    rows = fetch_all_rows(http_get, "api/usages", word=MARKUP_WORD, period="2020-02", limit=3)
    assert {(row["word"], row["period"]) for row in rows} == {(MARKUP_WORD, "2020-02")}


def test_unknown_word_returns_404_and_invalid_parameter_returns_422(http_get):
    response = http_get("api/scores", word="bnak")
    assert response.status_code == 404
    assert "bank" in response.json()["detail"]
    for parameters in ({"after": -1}, {"after": 1 << 70}, {"limit": 0}, {"format": "xml"}, {"words": "bank"}):
        assert http_get("api/scores", **parameters).status_code == 422


def test_polling_returns_each_row_once_and_409_after_rebuild(create_tracker):
    tracker = create_tracker()
    tracker.run(generate_records(5)[:20])
    with serve_store(tracker.state) as http_get:
        received_rows, cursor = [], {}

        def poll_scores(_rows=None):
            response = http_get("api/scores", **cursor)
            assert http_get("api/scores", {"If-None-Match": response.headers["ETag"]}, **cursor).status_code == 304
            page = response.json()
            received_rows.extend(page["items"])
            cursor.update(after=page["next"], store=page["store"])

        poll_scores()
        poll_scores()
        tracker.run(generate_records(5), on_close=poll_scores)
        assert received_rows == tracker.scores()
        assert len(received_rows) == 8
        assert http_get("api/scores", after=9).status_code == 409

        settings = {name: value for name, value in tracker.status()["settings"].items() if value}
        shutil.rmtree(tracker.state)
        assert http_get("api/scores").status_code == http_get("health").status_code == 503
        Tracker(tracker.state, **settings).run(generate_records(7))
        assert http_get("api/scores", **cursor).status_code == 409


def test_atom_feed_and_metrics_report_alerts(store_with_alerts, http_get):
    alerts = [row for row in Results(store_with_alerts).scores() if row["alert"]]
    assert alerts
    feed = http_get("alerts.atom").content
    ElementTree.fromstring(feed)  # Unlike feedparser, this raises for malformed XML.
    entries = feedparser.parse(io.BytesIO(feed), sanitize_html=False).entries
    expected_titles = [f"{row['word']} changed in {row['period']}" for row in reversed(alerts)]
    assert [entry.title for entry in entries] == expected_titles
    for entry in entries:
        assert "<mark>" in entry.content[0].value
        assert "<img" not in entry.content[0].value
    samples = {family.name: family.samples for family in text_string_to_metric_families(http_get("metrics").text)}
    assert samples["lscd_alerts"][0].value == len(alerts)
    assert MARKUP_WORD in [sample.labels["word"] for sample in samples["lscd_word_change"]]


def test_server_rejects_non_loopback_host_header_and_post(http_get):
    assert http_get("api/status", {"Host": "localhost:1"}).status_code == 200
    assert http_get("api/status", {"Host": "localhost.example.org"}).status_code == 421
    assert http_get.session.post(http_get.url + "api/scores").status_code == 405


def test_non_loopback_host_option_requires_token(store_with_alerts):
    result = run_cli("serve", "--state", store_with_alerts, "--host", "0.0.0.0")
    assert result.returncode == 1
    assert "STREAM_LSCD_TOKEN" in result.stderr


def test_token_is_required_on_every_route_except_health(store_with_alerts):
    with serve_store(store_with_alerts, "--token", TOKEN) as http_get:
        for path in ("", "api/scores", "metrics", "openapi.json", "alerts.atom"):
            for invalid_header in ("", "Bearer é", "Basic !", "Basic é", f"Digest {TOKEN}"):
                assert http_get(path, {"Authorization": invalid_header}).status_code == 401
            assert http_get(path, {"Authorization": f"Bearer {TOKEN}", "Host": "news.example.org"}).ok
        assert http_get.session.get(http_get.url, auth=("anyone", TOKEN)).ok
        assert http_get("health").ok


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_run_serves_while_following_and_server_exits_with_it(
    start_broker, tmp_path, tiny_model, monkeypatch, signal_number
):
    broker, state_directory = start_broker(Redis), tmp_path / "state"
    broker.publish_records(generate_records(3)[:26])
    options = ["--targets", "bank", "--model", tiny_model, "--state", state_directory]
    with start_server("run", broker.source, "--follow", "--serve", *options) as http_get:
        assert wait_until(lambda: http_get("api/preview").json().get("items"))[0]["period"] == "2020-02"
        assert http_get("api/scores").json()["next"] == 1
        assert http_get("health").ok
        broker.disconnect()
        wait_until(lambda: not http_get("health").ok and "source down" in http_get("").text)
        assert re.search(r"lscd_source_up\{.*\} 0", http_get("metrics").text)
        http_get.process.send_signal(signal_number)
        # The server process inherits stderr, so this returns only after both processes have exited.
        _, stderr = http_get.process.communicate(timeout=20)
        assert "Traceback" not in stderr
    monkeypatch.setattr(status, "HEARTBEAT_TIMEOUT_SECONDS", 0)
    with open_reader(state_directory) as store:
        live_status = status.get_live_status(store)
    if signal_number == signal.SIGTERM:
        assert live_status is None
    else:
        assert not live_status["is_running"]


def test_follow_scores_stdin_before_end_of_input(tmp_path, tiny_model):
    options = ["--targets", "bank", "--model", tiny_model, "--state", tmp_path, "--format", "jsonl"]
    command = [*CLI_COMMAND, "run", "-", "--follow", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.writelines(json.dumps(record) + "\n" for record in generate_records(2))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["period"] == "2020-01"
    assert process.returncode == 0
