"""Target matching, word lists, usage keys and periods."""

import random

import pytest

from stream_lscd.domain.calendar import Calendar
from stream_lscd.domain.errors import LscdError
from stream_lscd.domain.periods import create_label_period
from stream_lscd.domain.targets import expand_forms
from stream_lscd.domain.usage import CONTEXT_CHARACTERS, Usage
from stream_lscd.ingestion.matching import TargetMatcher
from stream_lscd.sources.lexicons.word_lists import read_targets


def find_usages(targets, *texts, language="en"):
    matcher = TargetMatcher(expand_forms(read_targets(targets), language), language)
    _, usages_by_index = matcher.find_usages(texts)
    return [usage for pairs in usages_by_index.values() for _, usage in pairs]


def find_matched_words(targets, *texts, language="en"):
    return [usage.text[usage.start : usage.end] for usage in find_usages(targets, *texts, language=language)]


@pytest.mark.parametrize(
    ("targets", "text", "expected"),
    [
        ("bank", "Banks, BANKING and the bank's embankment; bankrupt Bankökonom", ["Banks", "BANKING", "bank"]),
        ("leaf,mouse", "Mice ate the leaves.", ["Mice", "leaves"]),
        ("bank", "İİİzmir 😀 lost a bank bank", ["bank", "bank"]),
        ("win", "He won, but she won't.", ["won"]),
        ("podcast", "Two podcasts.", ["podcasts"]),
        ("hot dog", "Hot dogs, a hot-dog; it is hot,dog", ["Hot dogs", "hot-dog"]),
        ("café", "A CAFÉ, a cafe\u0301, a cafe.", ["CAFÉ", "cafe\u0301"]),
        ("苹果", "新款苹果15上市了", ["苹果"]),
        ("iphone", "买了iPhone手机", ["iPhone"]),
        ("straße", "HAUPT STRASSE, Straße", ["STRASSE", "Straße"]),
        ("bank: -West Bank, -Bank of England", "The West Bank's banks, the Bank of England.", ["banks"]),
        ("bank: +banke", "A banke, two banks.", ["banke", "banks"]),
        ("bank: banke", "A banke, two banks.", ["banke"]),
        ("bank*", "An embankment, bankers, a bank.", ["bankers", "bank"]),
        ("=Apple", "Apple, apple, APPLE and Apples", ["Apple", "Apples"]),
        ("apple: -=Apple", "Apple sells no apple.", ["apple"]),
        ("ice: ice, ice cream", "Ice cream on ice.", ["Ice cream", "ice"]),
    ],
)
def test_matcher_finds_whole_words_with_correct_offsets(targets, text, expected):
    assert find_matched_words(targets, text) == expected


def test_matcher_finds_german_inflections():
    assert find_matched_words("Haus", "Die Häuser und des Hauses.", language="de") == ["Häuser", "Hauses"]


def test_usage_text_is_the_enclosing_sentence():
    [usage] = find_usages("bank", "It rained.  Mr. Lee left the\nbank early. Then it stopped.")
    assert usage == Usage("Mr. Lee left the\nbank early.", 17, 21)


def test_long_sentence_is_clipped_around_target():
    [usage] = find_usages("bank", "word " * 9000 + "bank" + " word" * 9000)
    assert usage.text[usage.start : usage.end] == "bank"
    assert CONTEXT_CHARACTERS < len(usage.text) <= 2 * CONTEXT_CHARACTERS + 4


def test_matches_and_token_counts_respect_text_boundaries():
    assert find_usages("hot dog", "so hot", "dog days") == []
    assert TargetMatcher({}, "en").find_usages(["one two", "", " three, "])[0] == [2, 0, 1]


def test_matcher_offsets_are_correct_in_random_unicode_text():
    rng = random.Random(0)
    tokens = ["bank", "Bank", "banker", "İ", "ß", "😀", ". ", "\r\n\r\n", "“", "”", "(", "。", "\u00a0", "x"]
    texts = [" ".join(rng.choices(tokens, k=rng.randrange(30))) for _ in range(400)]
    expected = [token for text in texts for token in text.split(" ") if token.lower() == "bank"]
    assert len(expected) > 400
    assert find_matched_words("bank", *texts) == expected


def test_usage_key_ignores_case_whitespace_and_quotes_but_not_offset():
    key = Usage('He said "the bank is a bank".', 13, 17).compute_key("bank")
    assert Usage("HE said “the  bank is a bank”", 14, 18).compute_key("bank") == key
    assert Usage('He said "the bank is a bank".', 23, 27).compute_key("bank") != key


def test_read_targets_parses_file_with_explicit_forms(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeff# comment\r\nbank: bank, banke\r\n\r\n lion \r\n".encode())
    assert expand_forms(read_targets(str(path)), "en") == {"bank": ["bank", "banke"], "lion": ["lion", "lions"]}


@pytest.mark.parametrize(("targets", "message"), [("words.txt", "cannot read"), (" , ", "no words"), ("C++", "letter")])
def test_read_targets_rejects_invalid_input(targets, message):
    with pytest.raises(LscdError, match=message):
        read_targets(targets)


@pytest.mark.parametrize(
    ("length", "expected_name"),
    {
        "day": "2021-01-03",
        "week": "2020-W53",
        "month": "2021-01",
        "quarter": "2021-Q1",
        "year": "2021",
        "decade": "2020s",
        "25y": "2000-2024",
    }.items(),
)
def test_calendar_periods_are_named_and_contiguous(length, expected_name):
    calendar, day = Calendar(length), 737793
    period = calendar.get_period(day)
    assert period.name == expected_name
    assert calendar.get_period(period.start) == calendar.get_period(period.end - 1) == period
    assert calendar.get_period(period.end).start == period.end


def test_label_periods_use_natural_sort_order():
    periods = sorted(map(create_label_period, ["era10", "Era2", "era1"]))
    assert [period.name for period in periods] == ["era1", "Era2", "era10"]


def test_old_spellings_exclude_modern_words():
    forms = expand_forms(read_targets("love,bank,ban,sun"), "en", old_spellings=True)
    assert {"loue", "loues"} <= set(forms["love"]) and {"banke", "bankes"} <= set(forms["bank"])
    assert "sunne" in forms["sun"] and "bane" not in forms["ban"]


def test_expanded_forms_round_trip_through_read_targets():
    forms = expand_forms(read_targets("=Apple; bank: +banke, -=West Bank; zoom*"), "en")
    lines = [f"{word}: {', '.join(entries)}" for word, entries in forms.items()]
    assert forms.keys() == {"Apple", "bank", "zoom"}
    assert expand_forms(read_targets(lines), "en") == forms
