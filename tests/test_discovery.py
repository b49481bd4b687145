import random
from collections import Counter
from itertools import chain, product

import numpy as np
import pytest
from corpus import MONEY, RIVER, write_jsonl
from serving import run_cli

from stream_lscd import LscdError, Tracker
from stream_lscd.analysis.discovery.novelty import UsageSample

# Enough words that few trigrams repeat by chance.
RIVER_WORDS = [*RIVER, *"current bridge duck heron canoe valley otter pebble meadow trout".split()]
MONEY_WORDS = [*MONEY, *"bond tax budget salary invoice mortgage audit pension price wage".split()]


def generate_texts(rng, word, topic, count):
    return [" ".join([*rng.sample(topic, 3), "the", word, "of", *rng.sample(topic, 3)]) + "." for _ in range(count)]


def generate_news(changed_word="bank"):
    """The context of `changed_word` changes in April. "ferry" only becomes more frequent."""
    rng, records = random.Random(0), []
    for month in range(1, 7):
        texts = generate_texts(rng, changed_word, MONEY_WORDS if month > 3 else RIVER_WORDS, 40)
        texts += generate_texts(rng, "ferry", RIVER_WORDS, 20 * month) + generate_texts(rng, "wallet", MONEY_WORDS, 40)
        records += [{"time": f"2020-{month:02}", "text": text} for text in texts]
    return records


def list_words(records, **options):
    return [row["word"] for row in Tracker().discover(records, budget=0, **options)]


def get_target(quotation):
    return quotation["text"][quotation["start"] : quotation["end"]]


@pytest.mark.parametrize("uses_model", [False, True])
def test_discover_ranks_changed_word_first_with_evidence(tmp_path, uses_model):
    """Without a budget, the model is an empty directory, which would fail to load."""
    tracker = Tracker(model=None if uses_model else str(tmp_path))
    first, *others = tracker.discover(generate_news(), budget=200 if uses_model else 0)
    assert (first["word"], first["from"], first["n_earlier"], first["n_later"]) == ("bank", "2020-04", 120, 120)
    assert bool(first["n_embedded"]) == uses_model
    assert first["rising"] and set(first["rising"]) <= {*MONEY_WORDS, "saving"}
    assert first["falling"] and set(first["falling"]) <= {*RIVER_WORDS, "reed"}
    earlier, later = first["earlier_quotation"], first["later_quotation"]
    assert earlier["period"] < "2020-04" <= later["period"]
    assert get_target(earlier) == get_target(later) == "bank"
    assert all(row["score"] < first["score"] / 2 for row in others)


def test_discover_ignores_document_order_and_duplicates(tiny_model):
    records, tracker = generate_news(), Tracker(model=tiny_model)
    rows = tracker.discover(records, budget=400)
    assert rows and rows == tracker.discover(records[::-1] + records[:50], budget=400)


def test_discover_spends_budget_on_larger_samples_of_fewer_words(tiny_model):
    """All 80 words move from one topic to the other, so the shortlist exceeds the budget."""
    rng, words = random.Random(0), ["".join(letters) for letters in product("bdfg", "aeiou", "kmpz", "u")]
    topics = [[word + suffix for word in RIVER_WORDS + MONEY_WORDS for suffix in pair] for pair in ("xy", "qz")]
    records = [
        {"time": f"2020-0{month + 1}", "text": text}
        for month, (index, word) in product(range(2), enumerate(words))
        for text in generate_texts(rng, word, topics[(month + index) % 2], 30)
    ]
    rows = Tracker(model=tiny_model).discover(records, top=100, budget=3000)
    sample_sizes = [row["n_embedded"] for row in rows]
    assert sample_sizes == sorted(sample_sizes, reverse=True)
    assert Counter(sample_sizes).keys() == {24, 56} and 2000 < sum(sample_sizes) <= 3000


def test_discover_finds_inflected_word_in_title_case():
    records = [record | {"text": record["text"].title()} for record in generate_news()]
    for record in records[::2]:
        record["text"] = record["text"].replace("Bank", "Banks")
    first = Tracker().discover(records, budget=0)[0]
    assert (first["word"], first["n_earlier"]) == ("bank", 120)


@pytest.mark.parametrize(("name", "convert_case"), [("Bank", str), ("Zorblat", str.title)])
def test_discover_excludes_name_unless_requested(name, convert_case):
    records = [record | {"text": convert_case(record["text"])} for record in generate_news(name)]
    assert name.lower() not in list_words(records)
    assert list_words(records, names=True)[0] == name.lower()


def test_discover_discounts_recurring_heading():
    records = generate_news()
    for record in records:
        if record["time"] > "2020-03" and "wallet" in record["text"]:
            record["text"] = "ferry: " + record["text"]
    assert list_words(records)[0] == "bank" and "ferry" not in list_words(records)


def test_discover_compares_labelled_periods_in_german():
    """German nouns are capitalized, and "Banken" is an inflection."""
    records = [
        {"period": "neu" if record["time"] > "2020-03" else "alt", "text": record["text"].replace("the", "die")}
        for record in generate_news("Banken")
    ]
    first = Tracker(period="label", language="de").discover(records, budget=0)[0]
    assert (first["word"], first["from"], get_target(first["later_quotation"])) == ("bank", "neu", "Banken")


def test_discover_quotes_sentences_of_long_documents():
    rng, documents = random.Random(0), []
    for time, topic in (("1990", RIVER_WORDS), ("2020", MONEY_WORDS)):
        paragraphs = [
            generate_texts(rng, "bank", topic, 1) + generate_texts(rng, "it", rng.choice([RIVER_WORDS, MONEY_WORDS]), 9)
            for _ in range(150)
        ]
        documents.append({"time": time, "id": time, "text": " ".join(map(str.capitalize, chain(*paragraphs)))})
    first = Tracker(period="year").discover(documents, budget=0)[0]
    quotation = first["later_quotation"]
    assert (first["word"], quotation["id"], get_target(quotation)) == ("bank", "2020", "bank")
    assert len(quotation["text"].split()) == 9


def test_discover_requires_min_count_on_each_side():
    assert "bank" in list_words(generate_news(), min_count=120)
    assert "bank" not in list_words(generate_news(), min_count=121)


def test_discover_command_prints_both_sides(tmp_path):
    path = write_jsonl(tmp_path / "news.jsonl", generate_news())
    result = run_cli("discover", str(path), "--budget", "0", "--top", "1")
    _, earlier_line, later_line = result.stdout.splitlines()
    assert earlier_line.startswith("bank") and "before 2020-04" in earlier_line
    assert "from 2020-04" in later_line and "[bank]" in later_line
    assert "--targets bank" in result.stderr


@pytest.mark.parametrize(
    ("records", "budget", "message"),
    [
        (generate_news()[:100], 0, "All documents are in the period 2020-01"),
        ([{"time": "2020-01", "text": "one"}, {"time": "2020-02", "text": "two"}], 0, "too little text"),
        ([], 5, "--budget is 5"),
        ([], -1, "--budget is -1"),
    ],
)
def test_discover_rejects_invalid_input(records, budget, message):
    with pytest.raises(LscdError, match=message):
        Tracker().discover(records, budget=budget)


def measure_novelty(senses_by_slice, name_sense=None):
    """`senses_by_slice` has a string for each slice, with the digit of each usage's sense."""
    senses = np.array([int(sense) for sense in "".join(senses_by_slice)])
    slice_indices = np.arange(len(senses_by_slice)).repeat([len(digits) for digits in senses_by_slice])
    vectors = np.eye(64)[senses] + np.random.default_rng(0).normal(0, 0.05, (len(senses), 64))
    sample = UsageSample(np.arange(len(senses)), slice_indices, vectors, (senses == name_sense).astype(float))
    novelty = sample.measure_novelty(np.arange(1, len(senses_by_slice)), sampled_split=1)
    return novelty, senses[sample.select_representatives(novelty.split)].tolist()


def test_novelty_locates_gained_or_lost_minority_sense():
    history = ["01" * 10, "01" * 10, "012" * 7]
    gain, (_, later_sense) = measure_novelty(history)
    assert gain.value > 0.3 and (gain.split, later_sense) == (2, 2)
    loss, (earlier_sense, _) = measure_novelty(history[::-1])
    assert loss.value > 0.3 and (loss.split, earlier_sense) == (1, 2)


def test_novelty_ignores_changed_shares_and_names():
    assert measure_novelty(["001" * 10, "011" * 10])[0].value < 0.05
    assert measure_novelty(["01" * 15, "012" * 10], name_sense=2)[0].value < 0.05
