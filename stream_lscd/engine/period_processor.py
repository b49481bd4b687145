"""Closing sealed periods and previewing open ones. A kill loses only the work since the last commit."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice, tee
from typing import Any

from stream_lscd.domain.periods import Period, format_timestamp, get_current_seconds
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.rows import EVENT_FIELDS, PREVIEW_FIELDS, SCORE_FIELDS, Row, select_fields
from stream_lscd.domain.settings import Settings
from stream_lscd.domain.thresholds import Thresholds
from stream_lscd.domain.word_state import WordState
from stream_lscd.engine.plan import WordPeriodPlan
from stream_lscd.engine.planner import RequestPlanner
from stream_lscd.executors.executor import TaskExecutor
from stream_lscd.executors.pickling import ColumnarList
from stream_lscd.executors.processes import count_available_processes, open_process_executor
from stream_lscd.executors.ray_cluster import RayCluster
from stream_lscd.executors.threads import limit_process_threads
from stream_lscd.inference.scheduler import InferenceScheduler
from stream_lscd.inference.stored_models import calibrate_store, create_model_loader, record_load_failure
from stream_lscd.inference.workers import open_model_executor
from stream_lscd.models.devices import DEVICE_PROFILES, resolve_device
from stream_lscd.scoring.alerts import compute_alert_threshold, confirm_alerts
from stream_lscd.scoring.joint_shift import detect_joint_shift
from stream_lscd.scoring.update import UpdateInput, UpdateResult, update_words
from stream_lscd.storage.serialization import pack_record, unpack_record
from stream_lscd.storage.store import Store

# The words of one update task share batches of affinity propagation.
_MAX_UPDATE_WORDS, _MAX_UPDATE_USAGES = 8, 256
# More update processes than this would only wait for the writer.
_MAX_UPDATE_PROCESSES = 12


class PeriodProcessor:
    """Runs inference on `scheduler` and updates on `update_executor`. `on_result` follows each update."""

    def __init__(
        self,
        store: Store,
        scheduler: InferenceScheduler,
        update_executor: TaskExecutor[Any],
        on_result: Callable[[], object],
    ) -> None:
        self._store, self._scheduler = store, scheduler
        self._update_executor, self._on_result = update_executor, on_result
        self._precision = scheduler.capabilities.precision
        self._settings, self._thresholds = store.metadata.get_settings(), store.metadata.get_thresholds()
        self._grid = store.metadata.get_grid()

    def close_periods(self, periods: Sequence[Period], listener: ProgressListener | None) -> Generator[list[Row]]:
        """Publish `periods` in order, and yield the score rows of each after its commit."""
        store, planner = self._store, RequestPlanner(self._store, self._scheduler)
        total_cost = 0.0
        for period in periods if listener else ():
            counts = store.usages.count_usages_by_word(period)
            total_cost += sum(planner.estimate_cost(word, counts[word]) for word in self._list_due_words(period))
        progress = ProgressReporter(total_cost, listener)

        def report_progress(plans: Iterable[WordPeriodPlan]) -> Iterator[WordPeriodPlan]:
            for plan in plans:
                cost = planner.estimate_cost(plan.word, plan.word_period.usage_count)
                progress.report_work(f"Closing {plan.period}", cost)
                yield plan

        to_plan, to_publish = tee((period, self._list_due_words(period)) for period in periods)
        with closing(planner.run_inference(to_plan)) as plans:
            for period, words in to_publish:
                period_plans = report_progress(islice(plans, len(words)))
                unstaged = (plan for plan in period_plans if not store.word_states.has_staged_update(plan.word))
                for plan, state, result in self._run_updates(unstaged):
                    store.word_states.put_staged_update(plan.word, state, result)
                yield self._publish_period(period, words)

    def compute_previews(self, period: Period, words: Sequence[str]) -> Generator[None]:
        """Store provisional scores of the open `period`, yielding after each word."""
        planner = RequestPlanner(self._store, self._scheduler, is_preview=True)
        as_of = format_timestamp(get_current_seconds())
        with closing(planner.run_inference([(period, words)])) as plans:
            for plan, _, result in self._run_updates(plans):
                row = _unpack_result(result)[1].row | _describe_row(
                    plan.word, plan.period, plan.word_period.usage_count, plan.word_period.context.n_tokens
                )
                self._store.previews.put_row(select_fields(PREVIEW_FIELDS, row | {"as_of": as_of}))
                plan.cache.evict_unused_results()
                yield

    def _list_due_words(self, period: Period) -> list[str]:
        return self._store.words.list_backfill_words(period) or self._store.words.list_scored_words(period)

    def _run_updates(self, plans: Iterable[WordPeriodPlan]) -> Iterator[tuple[WordPeriodPlan, bytes, bytes]]:
        """Yield each of `plans`, which are of one period, with its serialized state and result."""
        run_update = partial(_update_and_serialize, self._settings, self._thresholds, self._precision)
        tasks = ((batch, partial(run_update, list(map(self._create_input, batch)))) for batch in _batch_plans(plans))
        # Updates take priority over the inference for later periods, which then fills the gaps between them.
        for batch, results in self._update_executor.run_tasks(tasks, is_urgent=True):
            for plan, (state, result) in zip(batch, results, strict=True):
                yield plan, state, result
            self._on_result()

    def _create_input(self, plan: WordPeriodPlan) -> UpdateInput:
        word_period = replace(plan.word_period, state=self._store.word_states.get_state(plan.word))
        vectors = {
            period: plan.get_vectors(self._store, period, self._precision, limit)
            for period, limit in word_period.required_vector_counts.items()
        }
        return UpdateInput(
            word_period, ColumnarList(plan.usages), vectors, plan.sample.candidates, plan.sed, self._grid
        )

    def _publish_period(self, period: Period, words: Sequence[str]) -> list[Row]:
        store, scores, events = self._store, [], []
        token_count = store.periods.get_size(period).token_count
        results = {}
        for word in words:
            precision, result = _unpack_result(store.word_states.get_staged_result(word))
            if len(result.labels):
                store.labels.put_labels(word, period.name, precision, result.labels)
            store.senses.put_inventory(word, result.clusters, result.senses)
            # The inventories of all words need not stay in memory.
            results[word] = result._replace(clusters=[], senses=[])
        self._confirm_alerts(period, results)
        for word, result in results.items():
            scores.append(
                select_fields(SCORE_FIELDS, result.row | _describe_row(word, period.name, result.row["n"], token_count))
            )
            events += [
                select_fields(EVENT_FIELDS, event | {"word": word, "period": period.name}) for event in result.events
            ]
        if store.words.list_backfill_words(period):
            is_joint_shift = store.scores.get_joint_shift(period.name)
        else:
            is_joint_shift = detect_joint_shift(scores, self._settings.min_change)
        for row in scores:
            row["moved_together"] = is_joint_shift
        store.publish_period(period, scores, events)
        store.commit_transaction()
        return scores

    def _confirm_alerts(self, period: Period, results: Mapping[str, UpdateResult]) -> None:
        """Select the alerts among the candidates of `results`, and record them in the staged states."""
        store = self._store
        candidates = {word: result.candidates for word, result in results.items() if result.candidates}
        words, published = store.words.list_scored_words(period), store.scores.get_changes_by_word(period.name)
        # A retired word is not among `words`, so its alert must not count either.
        published_count = sum(published[word].alert for word in words if word in published)
        threshold = compute_alert_threshold(candidates.values(), len(words), self._settings.alpha, published_count)
        for word in candidates:
            state, result = store.word_states.get_staged_state(word), results[word]
            confirm_alerts(state, result.row, result.events, result.candidates, threshold)
            store.word_states.replace_staged_state(word, state)


@contextmanager
def open_period_processor(
    store: Store, device: str, cluster: RayCluster | None, ingest_records: Callable[[], object] | None = None
) -> Iterator[PeriodProcessor]:
    """Start the workers and load the store's models. `ingest_records` is called between results."""

    def handle_result() -> None:
        if ingest_records:
            ingest_records()
        store.commit_periodically()

    with ExitStack() as stack:
        with record_load_failure(store):
            executor = stack.enter_context(open_model_executor(create_model_loader(store), device, cluster))
            update_executor = executor
            device_type = cluster.resolve_device(device) if cluster else resolve_device(device).type
            if DEVICE_PROFILES[device_type].uses_processes:
                if cluster:
                    update_executor = stack.enter_context(cluster.open_executor(limit_process_threads))
                elif process_count := min(count_available_processes(), _MAX_UPDATE_PROCESSES):
                    update_executor = stack.enter_context(open_process_executor(limit_process_threads, process_count))
            scheduler = InferenceScheduler(executor, handle_result)
            calibrate_store(store, lambda task: executor.submit_task(task).result())
        yield PeriodProcessor(store, scheduler, update_executor, handle_result)


def _batch_plans(plans: Iterable[WordPeriodPlan]) -> Iterator[list[WordPeriodPlan]]:
    batch: list[WordPeriodPlan] = []
    for plan in plans:
        batch.append(plan)
        if len(batch) == _MAX_UPDATE_WORDS or sum(len(plan.usages) for plan in batch) >= _MAX_UPDATE_USAGES:
            yield batch
            batch = []
    if batch:
        yield batch


def _update_and_serialize(
    settings: Settings, thresholds: Thresholds, precision: str, inputs: Sequence[UpdateInput], _context: object
) -> list[tuple[bytes, bytes]]:
    """Run on a worker, which also serializes each state and result to relieve the writer."""
    results = update_words(inputs, settings, thresholds)
    return [(pack_record(result.state), pack_record([precision, *result[1:]])) for result in results]


def _unpack_result(data: bytes) -> tuple[str, UpdateResult]:
    """Return the precision of the update's vectors, and its result with an empty state."""
    precision, *fields = unpack_record(data)
    return precision, UpdateResult(WordState(), *fields)


def _describe_row(word: str, period: str, usage_count: int, token_count: int) -> Row:
    return {"word": word, "period": period, "per_million": 1e6 * usage_count / token_count if token_count else None}
