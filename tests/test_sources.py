"""File formats, rejects, date parsing and resumption of finite sources."""

import csv
import io
import json

import pandas
import pytest
from corpus import generate_records, write_jsonl
from xopen import xopen

from stream_lscd import Tracker
from stream_lscd.domain.dates import parse_time
from stream_lscd.domain.errors import LscdError, RecordError

RECORDS = [
    {"id": "1", "time": "2020-01-05", "text": 'The café\'s "bank", they said;\nit’s shut.'},
    {"id": "2", "time": "2020-01-06", "text": "A naïve garden grew near the façade of the Zürich bank."},
]


def format_table(delimiter=",", header=("id", "time", "text")):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *(record.values() for record in RECORDS)])
    return text.getvalue()


FRAME = pandas.DataFrame(RECORDS).astype({"id": int, "time": "datetime64[ns]"})


def create_workbook():
    with pandas.ExcelWriter(data := io.BytesIO()) as writer:
        pandas.DataFrame({"Notes": ["None"]}).to_excel(writer, sheet_name="About")
        for index in range(2):
            FRAME[index : index + 1].to_excel(writer, sheet_name=f"Part {index}", startrow=2, startcol=1, index=False)
    return data.getvalue()


JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
CONTENT_BY_NAME = {
    "plain.jsonl": JSONL.encode(),
    "windows.jsonl": ("\ufeff" + JSONL.replace("\n", "\r\n\r\n")).encode(),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "no-suffix": JSONL.strip().encode(),
    "plain.csv": format_table().encode(),
    "excel.csv": ("Export of 5 May\r\n\r\n" + format_table(";", ("ID", "Published At", "Body")) + ";;\r\n").encode(
        "cp1252"
    ),
    "utf16.tsv": format_table("\t").encode("utf-16"),
    **{f"compressed.jsonl.{suffix}": JSONL.encode() for suffix in ("gz", "bz2", "xz", "zst")},
    "array.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "utf16-array.json.gz": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "wrapped.json": json.dumps({"message": "ok", "response": {"tags": [{"title": "a"}], "docs": RECORDS}}).encode(),
    "export.json": json.dumps({"title": "Export", "created": "2021-05-01", "articles": RECORDS}).encode(),
    "indented.json": "".join(json.dumps(record, indent=1) for record in RECORDS).encode(),
    "unicode-text.txt": format_table("\t").encode("utf-16"),
    "mac.csv": format_table().replace("\r\n", "\r").encode(),
    "titled.csv": ("Summary,May export\n" + format_table()).encode(),
    "columns.parquet": FRAME.to_parquet(),
    "book.xlsx": create_workbook(),
    "compressed.csv.gz": format_table().encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", CONTENT_BY_NAME)
def test_every_file_format_yields_identical_usages(tmp_path, create_tracker, name):
    with xopen(tmp_path / name, "wb") as file:
        file.write(CONTENT_BY_NAME[name])
    from_file, from_python = create_tracker(), create_tracker()
    assert from_file.run(tmp_path / name).records == from_python.run(RECORDS).records == {"used": 2}
    expected = list(from_python.usages())
    assert len(expected) == 3
    assert list(from_file.usages()) == expected


def test_directory_is_read_recursively(tmp_path, create_tracker):
    (tmp_path / "in/deep").mkdir(parents=True)
    write_jsonl(tmp_path / "in/a.jsonl", RECORDS[:1])
    write_jsonl(tmp_path / "in/deep/b.JSONL", RECORDS[1:])
    (tmp_path / "in/README.md").write_text("Not data.")
    assert create_tracker().run(tmp_path / "in").records == {"used": 2}


def test_rejects_are_counted_with_cause_and_location(tmp_path, create_tracker):
    valid_line = json.dumps(RECORDS[0]).encode()
    causes_by_line = {
        b"{oops": "not valid JSON",
        b"[1]": "not an object",
        b'{"time": "n/a", "text": "bank"}': "not a date",
        b'{"time": "2020", "text": "bank"}': "coarser than --period month",
        b'{"time": "2020-01-01"}': "no text field",
        b'{"text": "bank"}': "no time field",
        b'{"time": "2020-01-01", "text": "caf\xe9 bank"}': "--encoding",
        b'{"time": "2020-01-01", "text": "bank", "word": "bank", "start": 2, "end": 9}': "marks no word",
        b"[" * 100_000: "nested",
    }
    path = tmp_path / "mixed.jsonl"
    path.write_bytes(
        b"\n".join([valid_line, valid_line, b'{"time": "2020-01-01", "text": "None here."}', *causes_by_line])
    )
    tracker = create_tracker()
    counts = tracker.run(path).records
    assert counts == {"used": 1, "repeated": 1, "without_target": 1, "rejected": len(causes_by_line)}
    for line, (reject, cause) in enumerate(zip(tracker.rejects(), causes_by_line.values(), strict=True), 4):
        assert (reject["source"], reject["line"]) == (str(path), line)
        assert cause in reject["cause"]


def test_unbalanced_csv_quote_rejects_only_its_row(tmp_path, create_tracker):
    path = tmp_path / "broken.csv"
    path.write_text('date,text\n2020-01-01,"A bank\n2020-01-02,One bank\n2020-01-03,Two, banks\n2020-01-04,Red bank\n')
    tracker = create_tracker()
    assert tracker.run(path).records == {"used": 2, "rejected": 2}
    assert [reject["line"] for reject in tracker.rejects()] == [2, 4]


def test_unquoted_tsv_preserves_quotes(tmp_path, create_tracker):
    (tmp_path / "raw.tsv").write_text('date\ttext\n2020-01-01\t"Go" to the bank\n')
    tracker = create_tracker()
    tracker.run(tmp_path / "raw.tsv")
    assert [usage["text"] for usage in tracker.usages()] == ['"Go" to the bank']


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"when": "2020-01-01", "text": "bank"}\n', r"line 1: .*fields: when, text.*--time-field"),
        ("a.csv", b"date,story\n2020-01-01,bank\n", "--text-field"),
        ("a.csv", b"date,text\n03/02/2020,bank\n", "--date-order"),
        ("a.json", b'[{"time": "2020-01-01", "text": "bank"} {', "not valid JSON after record 1"),
        ("a.json", b'[{"time": "2020-01-01", "text": "bank", "x": ' + b"[" * 3000, "nested"),
        ("a.csv", b"date,text\n13/02/2020,a bank\n02/14/2020,the bank\n", "--date-order"),
        ("a.xlsx", b"PK\x03\x04 cut short", "nor a valid spreadsheet"),
        ("notes.txt", b"A bank.", "path contains no date"),
        ("fic_1850_1723.txt", b"A bank.", "more than one date"),
        ("a.jsonl", b"\n", "no records"),
        ("a.jsonl.gz", b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xab\x56", "Cannot read"),
    ],
)
def test_unreadable_input_raises_and_persists_no_settings(tmp_path, create_tracker, tiny_model, name, content, message):
    (tmp_path / name).write_bytes(content)
    tracker = create_tracker()
    with pytest.raises(LscdError, match=message):
        tracker.run(tmp_path / name)
    reconfigured = Tracker(tracker.state, targets="garden", period="year", model=tiny_model)
    assert reconfigured.run(generate_records(1)).records == {"used": 14}


def test_file_is_reread_after_date_order_is_set(tmp_path, create_tracker):
    (tmp_path / "a.csv").write_text("date,text\n" + "2020-02-01,One bank\n" * 5 + "03/02/2020,Red bank\n")
    tracker = create_tracker()
    assert tracker.run(tmp_path / "a.csv").records == {"used": 1, "repeated": 4, "rejected": 1}
    Tracker(tracker.state, date_order="dmy").run(tmp_path / "a.csv")
    assert {usage["time"] for usage in tracker.usages()} == {"2020-02-01", "2020-02-03"}
    assert tracker.rejects() == []


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "1623": "1623",
        "1851.0": "1851",
        "1848-03": "1848-03",
        "March 1848": "1848-03",
        "20200304": "2020-03-04",
        "2020/3/4": "2020-03-04",
        "1583280000": "2020-03-04",
        "1583283600000": "2020-03-04T01:00:00Z",
        "2020-03-31T23:30:00-05:00": "2020-04-01T04:30:00Z",
        "Mar 5 2021": "2021-03-05",
        "5-Mar-21": "2021-03-05",
        "5-Mar-75": "1975-03-05",
        "1 January 2000": "2000-01-01",
        "4:05 PM ET Fri, 5 March 2021": "2021-03-05T21:05:00Z",
        "4:05 PM ET Mon, 5 July 2021": "2021-07-05T20:05:00Z",
        "Fri, 05 Mar 2021 16:05:00 +0100": "2021-03-05T15:05:00Z",
        "Fri Mar 05 2021 16:05:00 GMT+0100": "2021-03-05T15:05:00Z",
        "-315619200": "1960-01-01",
        "1583283600000000000": "2020-03-04T01:00:00Z",
        "2020年3月14日": "2020-03-14",
        "36633600000": "1971-03-01",
        "2020-03-04 to 2020-03-10": "2020-03-04/2020-03-10",
        "c. 1850": "1850",
        "[1850?]": "1850",
        "1850s": "1850/1859",
        "[185-]": "1850/1859",
        "1850-52": "1850/1852",
        "18th century": "1700/1799",
        "Q3 2020": "2020-Q3",
        "2020-W11": "2020-W11",
        "Fri, 05 Mar 2021 16:05:00 EST": "2021-03-05T21:05:00Z",
    }.items(),
)
def test_parse_time_normalizes_supported_formats(text, expected):
    assert parse_time(text).text == expected
    assert parse_time(expected) == parse_time(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "n/a",
        "March 5",
        "14:30",
        "43891",
        "1850-1840",
        "4-5 March 1850",
        "10.30 5 March 2021",
        "1,851",
        "200304",
        "2020-02-30",
        "5 Mar 2021 4:05 IST",
        "13/02/2020",
    ],
)
def test_parse_time_rejects_invalid_and_ambiguous_dates(text):
    with pytest.raises(RecordError):
        parse_time(text, "mdy")


def test_rereading_file_with_conflicting_options_raises(tmp_path, create_tracker):
    (tmp_path / "a.csv").write_text("date,text\n02/01/2020,One bank\n")
    tracker = create_tracker(date_order="mdy")
    tracker.run(tmp_path / "a.csv")
    with pytest.raises(LscdError, match="another --date-order"):
        Tracker(tracker.state, date_order="dmy").run(tmp_path / "a.csv")
    assert tracker.status()["reading"]["date_order"] == "mdy"


def test_csv_truncated_in_quoted_field_is_read_after_completion(tmp_path, create_tracker):
    path, tracker = tmp_path / "a.csv", create_tracker()
    table = 'date,text\n2020-01-01,One bank\n2020-01-02,"Two\nlines of\na bank"\n'
    for content in (table[:-5], table):
        path.write_text(content)
        tracker.run(path)
    assert tracker.status()["records"]["read"] == tracker.status()["records"]["used"] == 2


def test_reject_that_moves_in_rewritten_file_is_stored_once(tmp_path, create_tracker):
    path, tracker = tmp_path / "export", create_tracker()
    for record_count in (1, 2, 3):
        lines = [json.dumps(record) for record in generate_records(1)[:record_count]]
        path.write_text("\n".join([*lines[1:], 'cut off"}', lines[0]]))
        tracker.run(path)
    assert [reject["line"] for reject in tracker.rejects()] == [3]


def test_run_accepts_path_lists_single_records_and_open_files(tmp_path, create_tracker):
    paths = [write_jsonl(tmp_path / f"{seed}.jsonl", generate_records(1, seed=seed)) for seed in range(3)]
    with paths[2].open() as file:
        file.readline()
        assert create_tracker().run(paths[:2], RECORDS[0], file).records == {"used": 14 + 14 + 1 + 13}


def test_quotes_in_separate_tsv_rows_do_not_merge_rows(tmp_path, create_tracker):
    (tmp_path / "a.tsv").write_text('date\ttext\n2020-01-01\t"A bank\n2020-01-02\tNo bank\n2020-01-03\tA bank too"\n')
    assert create_tracker().run(tmp_path / "a.tsv").records == {"used": 3}
