"""Synthetic news records, in which "bank" drifts from rivers to money."""

import json
import random

RIVER = "river water mud reeds boat fish flood willow shore stream".split()
MONEY = "money loan credit cash interest account fraud profit debt savings".split()
FILLER = "the a of near with after old new small great town people saw found left".split()
TARGETS = ["bank", "garden"]
PEOPLE = "Ann Bob Carl Dora Eve Finn Gus Hana Ivan Jill Karl Lena Max Nora Olaf Pia".split()
TOWNS = "Leeds Paris Rome Oslo York Bonn Cork Lyon Turin Derby Ghent Porto Delhi Perth Dallas Boston".split()
FRAMES = {
    "river": ["{} fished from the muddy bank of the river near {}", "{} sat on the grassy bank by a stream in {}"],
    "money": ["{} asked the bank for a loan in {}", "{} opened an account at a bank in {}"],
}
DAYS = "Monday Tuesday Friday Sunday".split()


def generate_sentence(rng, word, topic):
    left, right = ([rng.choice(topic + FILLER) for _ in range(rng.randint(3, 9))] for _ in range(2))
    return " ".join([*left, word, *right]).capitalize() + "."


def generate_records(month_count=3, records_per_month=14, seed=0, year=2020):
    rng = random.Random(seed)
    records = []
    for month in range(month_count):
        for index in range(records_per_month):
            topic = MONEY if rng.random() < month / max(month_count - 1, 1) else RIVER
            bank_sentence = generate_sentence(rng, rng.choice(["bank", "banks"]), topic)
            text = f"{bank_sentence} {generate_sentence(rng, 'garden', FILLER)}"
            date = f"{year + month // 12}-{month % 12 + 1:02}-{index * 27 // records_per_month + 1:02}"
            records.append({"id": f"{seed}-{month}-{index}", "time": date, "text": text})
    return records


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_all_results(results):
    """Return all scores, senses, events and usages, for comparing two stores."""
    return results.scores(), results.senses(), results.events(), list(results.usages(vectors=True))


def read_word_results(results, word):
    """Return the results of `word`, without the fields that depend on when it was added."""
    masked_fields = {"seq": 0, "revision": 0, "moved_together": 0}
    scores = [row | masked_fields for row in results.scores(word)]
    events = [row | masked_fields for row in results.events(word)]
    assert scores
    return scores, events, results.senses(word), list(results.usages(word))


def generate_month(number, **counts):
    rng = random.Random(number)
    texts = [
        f"On {rng.choice(DAYS)} {rng.choice(PEOPLE)} said "
        + rng.choice(FRAMES[topic]).format(rng.choice(PEOPLE), rng.choice(TOWNS))
        + " with {}, {} and {} of {}.".format(*(rng.choice(PEOPLE) for _ in range(3)), rng.choice(TOWNS))
        for topic, count in counts.items()
        for _ in range(count)
    ]
    return [{"time": f"2020-{number:02}-{index % 28 + 1:02}", "text": text} for index, text in enumerate(texts)]


def find_main_sense(results, phrase):
    (sense,) = {usage["sense"] for usage in results.usages("bank") if phrase in usage["text"]}
    return sense


def yield_then_interrupt(records):
    yield from records
    raise KeyboardInterrupt
