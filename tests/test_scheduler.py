"""The executor and the inference scheduler. The CUDA profile is tested on the CPU too."""

import random
import time
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from corpus import MONEY, RIVER, generate_records, generate_sentence

from stream_lscd import Tracker
from stream_lscd.domain.arrays import compute_cosine_distance
from stream_lscd.domain.errors import WorkerError
from stream_lscd.domain.usage import Usage
from stream_lscd.executors.executor import TaskExecutor
from stream_lscd.inference.requests import CandidateRequest, DistanceRequest, EmbeddingRequest
from stream_lscd.inference.scheduler import InferenceScheduler, RequestGroup
from stream_lscd.inference.workers import open_local_scheduler
from stream_lscd.models.bert import BertNetwork
from stream_lscd.models.devices import DEVICE_PROFILES
from stream_lscd.models.model_set import load_models
from stream_lscd.models.specs import EncoderSpec, ModelCapabilities, ModelSpec, ReplacementSpec

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=requires_cuda)]


def generate_usages(rng, count):
    sentences = (generate_sentence(rng, "bank", rng.choice([RIVER, MONEY])) for _ in range(count))
    return [Usage(text, text.index("bank"), text.index("bank") + 4) for text in sentences]


def generate_requests(rng, is_exact=False):
    requests = []
    for _ in range(12):
        usages = generate_usages(rng, rng.randint(1, 30))
        replacements = rng.sample([*RIVER, "two words", "xyzzy"], rng.randint(1, 8))
        requests += [
            EmbeddingRequest(usages),
            CandidateRequest(usages, ["bank"], 5, "en"),
            DistanceRequest(usages, replacements, is_exact),
        ]
    return requests


def load_tiny_models(tiny_model, device="cpu", precision="auto", is_exact=False):
    spec = ModelSpec(tiny_model, precision=precision)
    return load_models(EncoderSpec(spec), ReplacementSpec(spec, is_exact), device)


def run_scheduled(models, requests):
    with open_local_scheduler(models) as scheduler:
        return [result for _, result in scheduler.run_requests(enumerate(requests))]


def run_separately(models, requests):
    return [request.run_batch(models, [request])[0] for request in requests]


def test_executor_keeps_order_and_bounds_pending_tasks():
    submitted, finished = [], []

    def generate_tasks():
        for number in range(100):
            submitted.append(number)
            assert len(submitted) - len(finished) <= 4 * 3 + 1
            yield number, lambda _, number=number: time.sleep(0.0005 * (number % 3)) or -number

    with TaskExecutor(lambda task: task(None), 3) as executor:
        for pair in executor.run_tasks(generate_tasks()):
            finished.append(pair)
    assert finished == [(number, -number) for number in range(100)]


def test_executor_starts_urgent_tasks_first():
    started, release, order = Event(), Event(), []
    with TaskExecutor(lambda task: task(None), 1) as executor:
        executor.submit_task(lambda _: started.set() or release.wait())
        started.wait()
        futures = [
            executor.submit_task(lambda _, name=name: order.append(name), is_urgent=name == "urgent")
            for name in ("first", "second", "urgent")
        ]
        release.set()
        for future in futures:
            future.result()
    assert order == ["urgent", "first", "second"]


@pytest.mark.parametrize("seed", range(3))
def test_cpu_results_are_identical_in_any_order_and_batching(tiny_model, seed):
    rng, models = random.Random(seed), load_tiny_models(tiny_model)
    rng.shuffle(requests := generate_requests(rng))
    for result, expected in zip(run_scheduled(models, requests), run_separately(models, requests), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_small_requests_that_share_int8_layers_get_identical_vectors():
    rng, models = random.Random(0), load_models(EncoderSpec(ModelSpec("bert-base-uncased")), device="cpu")
    targets = ("bank", "embankments", "riverbankless")
    samples = [
        [usage.replace_target(rng.choice(targets)) for usage in generate_usages(rng, count)]
        for count in (1, 5, 2, 1, 9, 3)
    ]
    requests = list(map(EmbeddingRequest, samples))
    for result, expected in zip(
        EmbeddingRequest.run_isolated(models, requests), run_separately(models, requests), strict=True
    ):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("is_exact", [False, True])
@pytest.mark.parametrize("device", DEVICES)
def test_merged_requests_match_separate_ones_within_tolerance(tiny_model, monkeypatch, device, is_exact):
    requests = generate_requests(random.Random(0), is_exact)
    expected_results = run_separately(load_tiny_models(tiny_model, "cpu", "fp32", is_exact), requests)
    monkeypatch.setitem(DEVICE_PROFILES, "cpu", DEVICE_PROFILES["cuda"]._replace(batch_tokens=1000))
    results = run_scheduled(load_tiny_models(tiny_model, device, "fp32", is_exact), requests)
    for request, result, expected in zip(requests, results, expected_results, strict=True):
        if isinstance(request, CandidateRequest):
            assert result == expected and len(result) == 5
        else:
            np.testing.assert_allclose(result, expected, atol=1e-4)


@requires_cuda
def test_cuda_vectors_depend_on_their_batch_within_documented_tolerance():
    models = load_models(EncoderSpec(ModelSpec("bert-base-uncased")), device="cuda")
    requests = [EmbeddingRequest(generate_usages(random.Random(seed), 40)) for seed in range(100)]
    merged, separate = (np.concatenate(run(models, requests)) for run in (run_scheduled, run_separately))
    assert compute_cosine_distance(merged, separate).max() < 1e-4


def test_cuda_profile_fills_batches_across_words_and_periods(create_tracker, monkeypatch):
    profile = DEVICE_PROFILES["cuda"]._replace(batch_tokens=2048, task_cost=256, uses_processes=False)
    monkeypatch.setitem(DEVICE_PROFILES, "cpu", profile)
    token_counts, compute_states = [], BertNetwork.compute_states

    def count_tokens(network, windows, *layers):
        token_counts.append(sum(len(window.ids) for window in windows))
        return compute_states(network, windows, *layers)

    tracker = create_tracker(sed="off", precision="fp32")
    tracker.run(generate_records(2))
    monkeypatch.setattr(BertNetwork, "compute_states", count_tokens)
    assert len(tracker.run(generate_records(31)[28:], close=True).closed) == 30
    assert np.minimum(token_counts, profile.batch_tokens).mean() > 0.8 * profile.batch_tokens


@pytest.mark.parametrize("device", DEVICES)
def test_cuda_profile_in_processes_gives_scores_of_cpu_profile(create_tracker, monkeypatch, device):
    expected, actual = (create_tracker(precision="fp32", device="cpu"), create_tracker(precision="fp32", device=device))
    expected.run(generate_records(4, 40), close=True)
    monkeypatch.setitem(DEVICE_PROFILES, "cpu", DEVICE_PROFILES["cuda"])
    monkeypatch.setattr("stream_lscd.inference.workers.count_available_processes", lambda: 1)
    monkeypatch.setattr("stream_lscd.engine.period_processor.count_available_processes", lambda: 1)
    actual.run(generate_records(4, 40), close=True)
    for field in ("apd", "jsd", "sed", "change"):
        values = [[row[field] for row in tracker.scores()[2:]] for tracker in (actual, expected)]
        assert len(values[0]) == 6 and values[0] == pytest.approx(values[1], abs=1e-3)


@requires_cuda
def test_store_moves_between_cpu_and_cuda_without_false_shift(create_tracker):
    records, moved, expected = (generate_records(4, 40), create_tracker(device="cpu"), create_tracker(device="cuda"))
    moved.run(records[:120])
    Tracker(moved.state, device="cuda").run(records, close=True)
    expected.run(records, close=True)
    values = [[row["cd"] for row in tracker.scores()[4:]] for tracker in (moved, expected)]
    assert len(values[0]) == 4 and values[0] == pytest.approx(values[1], abs=1e-4)


def test_scheduler_reads_a_bounded_distance_ahead_even_without_requests(tiny_model):
    usages, read_count = generate_usages(random.Random(0), 1), 0

    def generate_groups():
        nonlocal read_count
        for read_count in range(1, 5001):
            yield RequestGroup(read_count, [EmbeddingRequest(usages)] if read_count % 500 == 1 else [], None, 9)

    with open_local_scheduler(load_tiny_models(tiny_model)) as scheduler:
        max_groups = (
            scheduler.profile.window_tasks * scheduler.executor.thread_count * scheduler.profile.task_cost // 10 + 1
        )
        distances = [read_count - number for number, _ in scheduler.run_groups(generate_groups())]
    assert len(distances) == 5000 and 0 < max(distances) <= max_groups


def test_workers_of_different_precisions_are_refused(tiny_model):
    workers = iter([load_tiny_models(tiny_model, precision=precision) for precision in ("fp32", "fp16")])
    with TaskExecutor(lambda task: task(next(workers)), 1) as executor:
        scheduler = InferenceScheduler(executor)
        with pytest.raises(WorkerError, match="both cpu-fp32 and cpu-fp16"):
            scheduler.embed_usages(generate_usages(random.Random(0), 2))


@pytest.mark.parametrize(
    ("options", "expected_count"),
    [({"period": "day"}, 4), ({"period": "day", "sed_usages": 24}, 14), ({"period": "month"}, 14)],
)
def test_sed_measures_a_quarter_of_a_daily_sample_by_default(create_tracker, monkeypatch, options, expected_count):
    usage_counts, run_batch = [], DistanceRequest.run_batch

    def count_usages(models, requests):
        usage_counts.extend(len(request.usages) for request in requests)
        return run_batch(models, requests)

    monkeypatch.setattr(DistanceRequest, "run_batch", staticmethod(count_usages))
    tracker = create_tracker(targets=["bank"], **options)
    tracker.run(
        [record | {"time": record["time"][:8] + "01"} for record in generate_records(2)], close=True, trust_dates=True
    )
    assert sum(usage_counts) == 2 * expected_count
    assert tracker.scores()[-1]["sed"] > 0


def test_scheduler_accepts_any_encoder():
    encoder = SimpleNamespace(
        embed_samples=lambda samples: [np.array([[usage.start] for usage in usages], float) for usages in samples]
    )
    models = SimpleNamespace(encoder=encoder, capabilities=ModelCapabilities("cpu-fp32"))
    usages = generate_usages(random.Random(0), 200)
    with open_local_scheduler(models) as scheduler:
        assert scheduler.embed_usages(usages)[:, 0].tolist() == [usage.start for usage in usages]
