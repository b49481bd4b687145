"""The README's examples, run verbatim with the default model, and the links in the documentation."""

import json
import random
import re
import shlex
from pathlib import Path

import pytest
from brokers import Redis, wait_until
from corpus import MONEY, RIVER, generate_sentence, write_jsonl
from serving import run_cli, start_server

from stream_lscd import Results

REPOSITORY_ROOT = Path(__file__).parent.parent
README = (REPOSITORY_ROOT / "README.md").read_text("utf-8")
DOCUMENTATION_PAGES = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "state/README.md",
    *sorted(REPOSITORY_ROOT.glob("docs/*.md")),
]


def generate_news(month):
    """Return 24 records with the README's target words. Their topic changes after month 1."""
    rng, topic = random.Random(month), MONEY if month > 1 else RIVER
    records = []
    for day in range(1, 25):
        words = ("remote", "mask", "bubble") if day == 1 else ("remote", "town")
        text = " ".join(generate_sentence(rng, word, topic) for word in words)
        records.append({"time": f"2020-{month:02}-{day:02}", "text": text})
    return records


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """Change to a working directory that has the input files of the examples."""
    monkeypatch.chdir(tmp_path)
    Path("news").mkdir()
    write_jsonl(Path("news/old.jsonl"), generate_news(1) + generate_news(2))
    example_record = json.loads(re.search(r'\{"time".*', README)[0])
    write_jsonl(Path("tomorrow.jsonl"), [*generate_news(3)[:13], example_record])


def test_shell_examples_succeed(example_directory, start_broker):
    *batch_commands, live_command = re.findall(r"^    stream-lscd (.*)", README, re.MULTILINE)
    for command in batch_commands:
        result = run_cli(*shlex.split(command))
        assert result.returncode == 0, result.stderr
    assert "remote" in Path("news.html").read_text("utf-8")
    assert len(Results("state/news").scores()) == 6

    broker = start_broker(Redis)
    broker.publish_records(generate_news(3) + generate_news(4))
    assert "localhost:6379" in live_command
    live_command = live_command.replace("localhost:6379", f"127.0.0.1:{broker.port}")
    with start_server(*shlex.split(live_command)) as http_get:
        wait_until(lambda: len(http_get("api/scores", word="remote").json()["items"]) == 3)


def test_python_example_returns_scores(example_directory):
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], namespace)
    assert [(row["period"], row["n"]) for row in namespace["rows"]] == [("2020-01", 24)]


def test_relative_links_and_anchors_resolve():
    links = [
        (page, path, anchor)
        for page in DOCUMENTATION_PAGES
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page} links to {path}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page} links to {path}#{anchor}"
