"""The command line: output formats, errors, imports and signals."""

import csv
import io
import json
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
from corpus import generate_records, read_all_results, write_jsonl
from serving import CLI_COMMAND, run_cli

from stream_lscd import Results, Tracker

UNSAFE_TEXT = "=cmd() \x1b[31m[bold] bank"


@pytest.fixture(scope="module")
def initial_run(tmp_path_factory, tiny_model):
    """The state directory and the completed process of a run that reads 44 records from stdin."""
    state_directory = tmp_path_factory.mktemp("cli")
    records = [*generate_records(3), {"time": "2020-01-02", "text": UNSAFE_TEXT}, {"time": "soon", "text": "bank"}]
    stdin = "".join(json.dumps(record) + "\n" for record in records)
    options = ["--targets", "bank,garden", "--model", tiny_model, "--state", state_directory]
    result = run_cli("run", "-", *options, stdin=stdin)
    assert result.returncode == 0, result.stderr
    return state_directory, result


@pytest.fixture
def state_directory(initial_run):
    return initial_run[0]


def test_version_option_prints_package_version():
    assert run_cli("--version").stdout.strip() == version("stream-lscd")


def test_run_summary_reports_changes_open_periods_and_rejects(initial_run):
    _, result = initial_run
    for phrase in ("Changed most:", "Still open: 2020-03", "Set aside: 1 rejected", "Read 44 records"):
        assert phrase in result.stdout


@pytest.mark.parametrize("command", ["scores", "senses", "usages", "rejects"])
def test_every_output_format_matches_python_api(state_directory, command):
    expected_rows = list(getattr(Results(state_directory), command)())
    assert expected_rows
    output = {
        name: run_cli(command, "--state", state_directory, "--format", name).stdout
        for name in ("json", "jsonl", "csv", "table")
    }
    assert json.loads(output["json"]) == expected_rows
    assert [json.loads(line) for line in output["jsonl"].splitlines()] == expected_rows
    csv_rows = csv.DictReader(io.StringIO(output["csv"]))
    assert [list(row) for row in csv_rows] == [list(row) for row in expected_rows]
    assert len(output["table"].splitlines()) == len(expected_rows) + 1


def test_events_compare_and_check_print_their_results(create_tracker):
    tracker = create_tracker(targets="bank,money")
    tracker.run(generate_records(2, 60), close=True)
    for arguments, expected_rows in [
        (["events"], tracker.events()),
        (["compare", "2020-01", "2020-02"], tracker.compare("2020-01", "2020-02")),
    ]:
        command = [*arguments, "--state", tracker.state]
        assert expected_rows
        assert json.loads(run_cli(*command, "--format", "json").stdout) == expected_rows
        assert len(run_cli(*command).stdout.splitlines()) == len(expected_rows) + 1
    assert "false_alarm_rate" in run_cli("check", "--state", tracker.state).stdout


def test_status_counts_every_record(state_directory):
    status = json.loads(run_cli("status", "--state", state_directory, "--format", "json").stdout)
    assert status["records"]["read"] == 44
    assert "44 read, 43 used, 1 rejected" in run_cli("status", "--state", state_directory).stdout


def test_output_escapes_control_characters_and_formulas(state_directory):
    table = run_cli("usages", "--state", state_directory).stdout
    assert "\x1b" not in table
    assert "[bold]" in table
    assert "'" + UNSAFE_TEXT in run_cli("usages", "--state", state_directory, "--format", "csv").stdout


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["scores", "--word", "bnak"], "bank"),
        (["run", "missing.jsonl"], "missing.jsonl"),
        (["run", "--period", "year"], "--period"),
    ],
)
def test_error_prints_one_line_and_exits_with_1(state_directory, arguments, expected_text):
    result = run_cli(*arguments, "--state", state_directory)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected_text in result.stderr


def test_help_queries_and_ingestion_do_not_import_torch(tmp_path, tiny_model):
    script = f"""
import sys
from stream_lscd import Tracker
from stream_lscd.cli import app

state = {str(tmp_path)!r}
Tracker(state, targets="bank", model={tiny_model!r}).run([dict(time="2020-01-01", text="bank")])
app(["--help"], standalone_mode=False)
for command in ("status", "scores", "senses", "usages"):
    app([command, "--state", state], standalone_mode=False)
print("torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.endswith("[bank]\nFalse\n"), result.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_run_and_next_run_resumes(tmp_path, tiny_model, create_tracker, signal_number):
    path, state_directory = write_jsonl(tmp_path / "a.jsonl", generate_records(30)), tmp_path / "interrupted"
    options = ["--targets", "bank,garden", "--model", tiny_model, "--state", state_directory]
    command = [*CLI_COMMAND, "run", path, *options, "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert json.loads(process.stdout.readline())["seq"] == 1
        process.send_signal(signal_number)
        _, stderr = process.communicate()
    assert process.returncode == 128 + signal_number
    assert "Stopped." in stderr
    assert "Traceback" not in stderr
    reference_tracker = create_tracker()
    reference_tracker.run(path)
    assert Tracker(state_directory).run().closed
    assert read_all_results(Results(state_directory)) == read_all_results(reference_tracker)
