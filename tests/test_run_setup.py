"""Dry runs and configuration files."""

import pytest
from corpus import generate_records, write_jsonl
from serving import run_cli

from stream_lscd import Results

CONFIG_TEMPLATE = """
sources = ['a.jsonl']
state = 'here'
model = '{model}'
max-usages = 50
layers = [1, 2]
period = 'year'
old_spellings = true
[targets]
garden = []
bank = ['+banke', '-West Bank']
"""


def test_dry_run_reports_fields_and_counts_and_creates_no_store(tmp_path, tiny_model):
    source_path, state_directory = tmp_path / "a.csv", tmp_path / "state"
    source_path.write_text("Published,Headline,Body\n13/01/2020,Banks shut,A bank.\n01/02/2020,,bank\n")
    options = ("--targets", "bank,zebra", "--model", tiny_model, "--state", state_directory)
    result = run_cli("run", source_path, "--dry-run", *options)
    output = " ".join(result.stdout.split())
    for expected in (
        "time = Published, text = Headline+Body",
        "order: dmy",
        "bank 2 1",
        "bank 2, Banks 1",
        "Never seen: zebra",
        "Expected time",
    ):
        assert expected in output, result.stderr
    assert not state_directory.exists()


def test_config_file_supplies_settings_and_command_line_overrides_them(tmp_path, tiny_model):
    write_jsonl(tmp_path / "a.jsonl", generate_records(1))
    config_path = tmp_path / "lscd.toml"
    config_path.write_text(CONFIG_TEMPLATE.format(model=tiny_model), "utf-8-sig")
    result = run_cli("run", "--config", config_path, "--period", "decade")
    assert result.returncode == 0, result.stderr
    settings = Results(tmp_path / "here").status()["settings"]
    expected = {"period": "decade", "max_usages": 50, "layers": [1, 2], "old_spellings": True}
    assert {name: settings[name] for name in expected} == expected
    assert settings["targets"] == {"bank": ["+banke", "-West Bank"], "garden": []}


@pytest.mark.parametrize(
    ("content", "message"), [("peroid = 'day'", "Is it period?"), ("alpha = 'low'", "--alpha"), ("a = ", "Cannot read")]
)
def test_invalid_config_file_is_rejected(tmp_path, content, message):
    config_path = tmp_path / "lscd.toml"
    config_path.write_text(content)
    assert message in run_cli("run", "--config", config_path).stderr
