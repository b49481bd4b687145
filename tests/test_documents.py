"""Field detection, date handling and text cleaning."""

import json

import pandas
import pytest
from corpus import generate_records, write_jsonl
from serving import run_cli

from stream_lscd import LscdError, Tracker
from stream_lscd.sources.cleaning import clean_text


@pytest.fixture
def ingest_usages(create_tracker):
    """A function that ingests sources into a new store and returns the usages of "bank", sorted by time."""

    def run_tracker(*sources, **options):
        tracker = create_tracker(targets="bank", **options)
        tracker.run(*sources, lateness="9000y", trust_dates=True)
        return sorted(tracker.usages(), key=lambda usage: (usage["time"], usage["text"]))

    return run_tracker


def get_column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "a ban\u00adk, a ban\u00ad\nk": "a bank, a bank",
        "the em-\r\n  bankment and the ban- ker": "the embankment and the banker",
        "high-\nranking pre- and post-war": "high-ranking pre- and post-war",
        "Anglo-\nSaxons - \nyes": "Anglo-Saxons -\nyes",
        "bankſ of ﬁne cafe\u0301s": "banks of fine cafés",
        "<h1>News</h1><p><b>B</b>ank &amp; co<script>bank()</script></p>": "News\n\nBank & co",
        "if a<b, AT&T&#39;s ?x=1&copy=2": "if a<b, AT&T's ?x=1&copy=2",
        "Bru\u0364cke, ves-\n\nsel": "Brücke, vessel",
        "gard-\nen, isl-\nand, in-\nand out": "garden, island, in-\nand out",
        "social \t distancing": "social distancing",
    }.items(),
)
def test_clean_text_removes_typesetting_and_markup(text, expected):
    assert clean_text(text, "en") == expected


def test_record_with_target_offsets_is_not_cleaned(ingest_usages):
    record = {"time": "2020-01-01", "text": "<p>A  bank</p>", "word": "bank", "start": 6, "end": 10}
    assert get_column(ingest_usages(record), "text") == [record["text"]]


def test_nested_and_multiple_text_fields_are_read(ingest_usages):
    record = {
        "author": {"id": 7},
        "meta": {"pub_date": "2020-01-05"},
        "headline": {"main": "Bank fails"},
        "body": ["First.", "No bank is safe."],
        "source": {"name": "Wire"},
        "extra": {"note": "A third bank."},
    }
    usages = ingest_usages(record)
    assert get_column(usages, "text") == ["Bank fails", "No bank is safe."]
    assert get_column(usages, "source") == ["Wire", "Wire"]
    assert usages[0]["id"] != "7"
    usages = ingest_usages(record, text_field="extra.note,headline")
    assert get_column(usages, "text") == ["A third bank.", "Bank fails"]
    with pytest.raises(LscdError, match="No record has the field 'bdy'"):
        ingest_usages(record, text_field="headline,bdy")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({"Year": 1851.0, "Month": 3, "Day": 4}, "1851-03-04"), ({"year": 1851, "month": "March"}, "1851-03")],
)
def test_date_is_joined_from_year_month_and_day_fields(ingest_usages, fields, expected):
    assert get_column(ingest_usages(fields | {"text": "bank"}), "time") == [expected]


def test_date_order_is_inferred_from_entire_column(tmp_path, ingest_usages):
    # More rows than one batch, so that the only unambiguous date is in a later batch.
    rows = [f"03/04/2020,bank {index}" for index in range(5000)]
    for name, last_date, expected in (("uk", "13/04/2020", "2020-04-03"), ("us", "04/13/2020", "2020-03-04")):
        (path := tmp_path / f"{name}.csv").write_text("\n".join(["date,text", *rows, f"{last_date},last bank"]))
        assert set(get_column(ingest_usages(path), "time")) == {expected, "2020-04-13"}


def test_date_order_of_ambiguous_file_is_inferred_from_other_files(tmp_path, ingest_usages):
    (path := tmp_path / "ambiguous.csv").write_text("date,text\n05/04/2020 16:30,open bank\n")
    for name, date in (("uk", "13/04/2020"), ("us", "04/13/2020")):
        rows = [f"{date},{name} bank {index}" for index in range(10)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["date,text", *rows]))
    assert "2020-04-05T16:30:00Z" in get_column(ingest_usages(path, tmp_path / "uk.csv"), "time")
    # The other two files disagree, so the ambiguous date is rejected.
    assert set(get_column(ingest_usages(tmp_path), "time")) == {"2020-04-13"}
    with pytest.raises(LscdError, match="date order is ambiguous"):
        ingest_usages(path, generate_records(1, 1))


def test_coarse_date_is_rejected_or_assigned_to_middle_period(tmp_path, create_tracker):
    records = [*generate_records(1), {"time": "c. 2020", "text": "An old bank."}]
    path, tracker = write_jsonl(tmp_path / "a.jsonl", records), create_tracker()
    assert tracker.run(path).records == {"used": 14, "rejected": 1}
    Tracker(tracker.state, coarse_dates="middle").run(path)
    assert [usage["period"] for usage in tracker.usages("bank") if usage["time"] == "2020"] == ["2020-07"]
    assert (tracker.status()["n_placed_in_middle"], tracker.status()["records"]["rejected"]) == (1, 0)


def test_text_files_are_dated_by_path(tmp_path, ingest_usages):
    time_by_path = {
        "1623_folio.txt": "1623",
        "times_1848-03-04_p2.txt": "1848-03-04",
        "letter 5 March 1849.txt": "1849-03-05",
        "1850s.txt": "1850/1859",
        "1861/04/page7.html": "1861-04",
        "fic_1870_7212.txt": "1870",
        "18810203.txt": "1881-02-03",
        "23.11.1890.txt": "1890-11-23",
        "1901/IMG_1790.txt": "1901",
        "1902-11-22 Adams/page_1001.txt": "1902-11-22",
        "1903/03 March/a.txt": "1903-03",
        "vol 3 (1904)/box 12/a.txt": "1904",
        "corpus-2024/1905.txt": "1905",
        "1910s/1912.txt": "1912",
    }
    for index, relative_path in enumerate(time_by_path):
        (path := tmp_path / "in" / relative_path).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"[{index}] The date, the text and\nthe ban-\nker's bank, déjà vu.", "utf-8-sig")
    usages = ingest_usages(tmp_path / "in", period="decade")
    assert get_column(usages, "time") == list(time_by_path.values())
    assert all(usage["text"].endswith("banker's bank, déjà vu.") for usage in usages)


def test_dwug_table_round_trips(tmp_path, create_tracker):
    header = "lemma pos date grouping identifier description context indexes_target_token indexes_target_sentence"
    rows = ['bank_nn\tnn\t1850\t1\ta\t\t"A bank"\t3:7\t0:8', 'bank_nn\tnn\t1990\t2\tb\t\t"No, the bank\t9:13\t0:13']
    (directory := tmp_path / "data/bank_nn").mkdir(parents=True)
    (directory / "uses.csv").write_text("\n".join([header.replace(" ", "\t"), *rows]))
    (directory / "judgments.csv").write_text("identifier1\tidentifier2\n")
    original, reimported = (create_tracker(targets=None, period="label") for _ in range(2))
    original.run(tmp_path / "data")
    usages = list(original.usages("bank_nn"))
    assert get_column(usages, "period") == ["1", "2"]
    assert [usage["text"][usage["start"] : usage["end"]] for usage in usages] == ["bank", "bank"]
    (tmp_path / "out.csv").write_text(run_cli("usages", "--state", original.state, "--format", "dwug").stdout)
    reimported.run(tmp_path / "out.csv")
    assert list(reimported.usages()) == list(original.usages())


def test_where_filters_records_and_keep_fields_stores_values(create_tracker):
    desks = ["Business", "sport", None, "world"]
    frame = pandas.DataFrame(
        record | {"Desk": desks[index % 4], "page": index % 2} for index, record in enumerate(generate_records(1, 20))
    )
    tracker = create_tracker(where=["desk=business|World", "page!=1"], keep_fields=["desk", "page"])
    assert tracker.run(frame).records == {"used": 5, "filtered": 15}
    assert get_column(tracker.usages("bank"), "fields") == [{"desk": "Business", "page": 0}] * 5
    with pytest.raises(LscdError, match="another --where"):
        Tracker(tracker.state, where="desk=sport").run(frame)
    with pytest.raises(LscdError, match="No record has the field 'dsek'"):
        create_tracker(where="dsek=sport").run(frame)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_oversized_record_raises(tmp_path, create_tracker, monkeypatch, name):
    for module in ("text", "formats.json_files"):
        monkeypatch.setattr(f"stream_lscd.sources.{module}.MAX_RECORD_CHARACTERS", 100_000)
    line = json.dumps({"time": "2020-01-01", "text": "x" * 2_000_000})
    (tmp_path / name).write_text({"a.json": f"[{line}]", "a.csv": f"date,text\n{line}"}.get(name, line))
    with pytest.raises(LscdError, match="more than 100,000 characters"):
        create_tracker().run(tmp_path / name)


def test_conflicting_path_dates_are_rejected_and_unsupported_files_logged(tmp_path, create_tracker, caplog):
    (directory := tmp_path / "1851").mkdir()
    for name in ("a.txt", "Scan 2023-05-02.txt", "b.pdf", "README.txt"):
        (directory / name).write_text(f"The bank in {name}")
    assert create_tracker(period="year").run(directory).records == {"used": 1, "rejected": 1}
    assert "b.pdf" in caplog.text


def test_date_that_may_start_with_year_requires_date_order(tmp_path, ingest_usages):
    (path := tmp_path / "a.csv").write_text("date,text\n20-03-14,bank\n")
    with pytest.raises(LscdError, match="ymd"):
        ingest_usages(path)
    assert get_column(ingest_usages(path, date_order="ymd"), "time") == ["2020-03-14"]
