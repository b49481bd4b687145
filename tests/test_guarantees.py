"""The guarantees of state/README.md, on seeded random streams."""

import csv
import json
import random
from collections import Counter
from itertools import groupby
from threading import Event

import pytest
from corpus import FILLER, MONEY, RIVER, TARGETS, generate_sentence, read_all_results, write_jsonl
from simulation import SimulatedWord

from stream_lscd import LscdError, Tracker
from stream_lscd.inference import scheduler

SEEDS = range(8)
COMPARISON_FIELDS = ("change", "jsd", "pdis", "pdiv", "sense_jsd", "sed")


def generate_stream(rng):
    """Return months of uneven size, with sparse words, bursts, topic changes and duplicate texts."""
    records = []
    for month in range(1, 8):
        for word in TARGETS:
            topic = rng.choice([RIVER, MONEY])
            texts = [generate_sentence(rng, word, topic) for _ in range(rng.choice([0, 2, 7, 15, 40]))]
            texts += [generate_sentence(rng, "town", FILLER), *rng.sample(texts, len(texts) // 5)]
            records += [{"time": f"2020-{month:02}-{rng.randint(1, 28):02}", "text": text} for text in texts]
    return sorted(records, key=lambda record: record["time"])


def generate_options(rng):
    choices = {"max_usages": [12, 500], "min_usages": [3, 10], "max_idle": [1, 3], "trim": [0, 0.05]}
    return {name: rng.choice(values) for name, values in choices.items()} | {"sed_usages": rng.choice([4, "auto"])}


def split_records(rng, records, part_count):
    ends = sorted(rng.sample(range(20, len(records)), part_count - 1))
    return [records[first:last] for first, last in zip([0, *ends], [*ends, None], strict=True)]


def create_shuffled_source(rng, records, directory):
    """Return `records` in random order, as a list or as a CSV or JSON Lines file."""
    records = rng.sample(records, len(records))
    path = directory / f"{rng.random()}.{rng.choice(['csv', 'jsonl', ''])}"
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([records[0], *(record.values() for record in records)])
        return path
    return write_jsonl(path, records) if path.suffix == ".jsonl" else records


@pytest.mark.parametrize("seed", SEEDS)
def test_results_are_independent_of_order_split_and_format_and_published_rows_never_change(
    create_tracker, tmp_path, seed
):
    rng = random.Random(seed)
    records, options = generate_stream(rng), generate_options(rng)
    single_run, split_run, published = create_tracker(**options), create_tracker(**options), ([], [])
    single_run.run(records, close=True)
    sense_ids = set()
    for part in [*split_records(rng, records, 5), None]:
        split_run.run(*[create_shuffled_source(rng, part, tmp_path)] if part else [], close=not part)
        current = split_run.scores(), split_run.events()
        assert all(rows[: len(old)] == old for rows, old in zip(current, published, strict=True))
        senses = {(row["word"], row["sense"]) for row in split_run.senses()}
        assert sense_ids <= senses
        published, sense_ids = current, senses
    assert read_all_results(split_run) == read_all_results(single_run)

    assert {row["status"] for row in single_run.scores()} >= {"first", "ok"}
    for row in single_run.scores():
        assert row["n_sampled"] == min(row["n"], options["max_usages"])
        if row["status"] in ("too_few", "first"):
            assert [row[name] for name in COMPARISON_FIELDS] == [None] * len(COMPARISON_FIELDS) and not row["alert"]
        else:
            assert row["previous"] < row["period"] and 0 <= row["sense_jsd"] <= row["jsd"] + 1e-9 <= 1 + 2e-9


@pytest.mark.parametrize("seed", SEEDS)
def test_every_record_is_counted_once_and_rejects_are_stored(create_tracker, tmp_path, seed):
    rng, tracker = random.Random(seed), create_tracker(sed="off")
    seen, expected, expected_rejects = [], Counter(), Counter()
    for number, part in enumerate(split_records(rng, generate_stream(rng), 4)):
        closed = tracker.status()["periods"]["closed"] if number else []
        invalid_lines = [
            rng.choice(['{"time": "soon", "text": "%d"}', "{broken %d", '["%d"]']) % rng.getrandbits(40)
            for _ in range(3)
        ]
        late = [{"time": f"{month}-09", "text": generate_sentence(rng, "bank", RIVER)} for month in closed[-2:]]
        records = part + late + rng.sample(seen, len(seen) // 4)
        for record in records:
            kind = "used" if any(word in record["text"] for word in TARGETS) else "without_target"
            expected["repeated" if record in seen else "late" if record in late else kind] += 1
            seen.append(record)
        expected["rejected"] += len(invalid_lines)
        expected_rejects.update([*invalid_lines, *map(json.dumps, late)])
        lines = [*invalid_lines, *map(json.dumps, records)]
        (path := tmp_path / f"{number}.jsonl").write_text("\n".join(rng.sample(lines, len(lines))))
        tracker.run(path, allow_late=True)
        assert +Counter(tracker.status()["records"]) == expected + Counter(read=expected.total())
    assert Counter(row["record"] for row in tracker.rejects()) == expected_rejects


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_store_resumes_from_its_directory_and_refuses_conflicting_options(create_tracker, seed):
    rng = random.Random(seed)
    (early, late), options = split_records(rng, generate_stream(rng), 2), generate_options(rng)
    first, single_run = create_tracker(**options), create_tracker(**options)
    first.run(early)
    for name in options:
        with pytest.raises(LscdError, match="built with --" + name.replace("_", "-")):
            Tracker(first.state, **{name: 0.5 if name == "trim" else 77}).run(late)
    Tracker(first.state).run(late)
    single_run.run(early + late)
    assert first.scores() and read_all_results(first) == read_all_results(single_run)


@pytest.mark.parametrize("seed", SEEDS)
def test_sense_ids_are_never_reused(seed):
    rng, word = random.Random(seed), SimulatedWord(seed=seed, max_idle=1)
    merged, seen, dormant_ids = set(), set(), set()
    word.directions[1, 0], revival_count = 1, 0
    for step in range(50):
        word.directions[0, 1], word.directions[1, 1] = min(step / 30, 0.5), max(1 - step / 30, 0.6)
        word.close_period(20, 20, rng.choice([0, 0, 0, 12]), rng.choice([0, 0, 0, 12]))
        ids = [sense_id for sense_id, *_ in word.result.senses]
        assert len(ids) == len(set(ids)) and not merged.intersection(ids)
        assert all(sense_id > max(seen, default=-1) for sense_id in set(ids) - seen)
        seen.update(ids)
        merged.update(sense_id for sense_id, merged_into, *_ in word.result.senses if merged_into is not None)
        revival_count += len(dormant_ids & (word.get_sense_ids(2) | word.get_sense_ids(3)))
        dormant_ids = {sense_id for sense_id, _, is_dormant, _ in word.result.senses if is_dormant}
    assert merged and revival_count


@pytest.mark.parametrize("follow", [False, True])
def test_repeated_invalid_line_in_growing_file_is_rejected_each_time(create_tracker, tmp_path, follow):
    tracker, path = create_tracker(sed="off"), tmp_path / "log.jsonl"
    for day in range(1, 4):
        with path.open("a") as file:
            print("broken", json.dumps({"time": f"2020-01-0{day}", "text": "A bank."}), sep="\n", file=file)
        stop = Event()

        def stop_when_ingested(_, stop=stop, day=day):
            if tracker.status()["records"]["used"] == day:
                stop.set()

        tracker.run(path, follow=follow, stop=stop, on_progress=stop_when_ingested)
    assert [row["line"] for row in tracker.rejects()] == [1, 3, 5]


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_lookahead_changes_no_result_and_repeats_no_request(create_tracker, monkeypatch, seed):
    rng, log, run_batch = random.Random(seed), [], scheduler._run_batch
    records, options = generate_stream(rng), generate_options(rng)

    def log_requests(requests, *arguments):
        log.extend(request.compute_cache_key("") for request in requests)
        return run_batch(requests, *arguments)

    def run_parts(parts):
        log.clear()
        tracker = create_tracker(**options)
        for part in parts:
            tracker.run(part, close=True, on_close=lambda _: log.append("published"))
        return read_all_results(tracker), list(log)

    monkeypatch.setattr(scheduler, "_run_batch", log_requests)
    results, lookahead_log = run_parts([records])
    months = [list(month) for _, month in groupby(records, lambda record: record["time"][:7])]
    expected_results, sequential_log = run_parts(months)
    assert results == expected_results
    assert Counter(lookahead_log) == Counter(sequential_log)
    assert lookahead_log.index("published") > sequential_log.index("published")


def test_following_a_finished_file_keeps_its_rejects(create_tracker, tmp_path):
    tracker, stop = create_tracker(sed="off"), Event()
    path = write_jsonl(tmp_path / "log.jsonl", [{"time": date, "text": "A bank."} for date in ("soon", "2020-01-05")])
    tracker.run(path)
    tracker.run(path, follow=True, stop=stop, on_progress=lambda progress: "caught up" in progress.stage and stop.set())
    assert [row["line"] for row in tracker.rejects()] == [1]
