"""The time of the commands that precede, revise or search a run, relative to the run itself."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import create_parser, measure_seconds, print_result, run_command
from benchmarks.datasets import NEWS_FILE, SPEECHES_FILE
from stream_lscd import Results, Tracker
from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.settings import STORE_FILE_NAME
from stream_lscd.models.devices import DEVICE_PROFILES
from stream_lscd.storage.store import open_reader, open_writer

_TARGETS = "court,field,market,paper,party,race,record,stage"
_QUERY_WORD, _QUERY = "court", "The [court] heard the appeal."
_CHUNK_SIZE = DEVICE_PROFILES["cpu"].chunk_size


def enlarge_samples(state: Path, word: str, vector_count: int) -> None:
    """Replace the samples of `word` by about `vector_count` usages with noisy copies of its vectors."""
    rng = np.random.default_rng(0)
    originals = np.array([row["vector"] for row in Results(state).usages(word, vectors=True) if row["vector"]])
    with open_reader(state) as store:
        precisions = {sample.period: sample.precision or "" for sample in store.labels.iterate_labels(word)}
    # Published samples are immutable, so no repository deletes them in isolation.
    with closing(sqlite3.connect(state / STORE_FILE_NAME)) as connection, connection:
        for table in ("usages", "vectors", "samples"):
            connection.execute(f"DELETE FROM {table} WHERE word = ?", (word,))
    size = (vector_count // len(precisions) // _CHUNK_SIZE + 1) * _CHUNK_SIZE
    with open_writer(state) as store:
        for period, precision in precisions.items():
            perturbed = rng.choice(originals, size) + rng.normal(0, 0.01, (size, originals.shape[1]))
            vectors = normalize_vectors(perturbed).astype(np.float16)
            for offset in range(0, size, _CHUNK_SIZE):
                store.vectors.put_chunk(word, period, precision, offset, vectors[offset : offset + _CHUNK_SIZE])
            keys = rng.integers(1 << 62, size=size).tolist()
            store.usages.add_usages((period, word, key, period, "", "", _QUERY * 6, 5, 10, "") for key in keys)
            store.labels.put_labels(word, period, precision, np.zeros(size, np.int32))
        store.commit_transaction()


def measure_search(state: Path) -> None:
    results = Results(state)
    results.similar(_QUERY)
    seconds = measure_seconds(lambda: results.similar(_QUERY), repeats=3)
    print_result("similar, model loaded", f"{seconds:.2f} s")
    enlarge_samples(state, _QUERY_WORD, 1_000_000)
    seconds = measure_seconds(lambda: results.similar(_QUERY), repeats=3)
    print_result("similar on a million vectors", f"{seconds:.2f} s", "1 s")


def main() -> None:
    data = create_parser(__doc__).parse_args().data
    news = data / NEWS_FILE
    with TemporaryDirectory() as directory:
        state = Path(directory, "state")
        estimated_seconds = Tracker(state, targets=_TARGETS, period="quarter").dry_run(news)["seconds"]
        run_arguments = ("run", news, "--targets", _TARGETS, "--period", "quarter", "--state", state, "--close")
        dry_run_seconds = run_command(*run_arguments, "--dry-run").seconds
        run_seconds = run_command(*run_arguments).seconds
        dry_run_summary = f"--dry-run took {dry_run_seconds:.1f} s and estimated {estimated_seconds:.0f} s"
        print_result("run", f"{run_seconds:.1f} s; {dry_run_summary}")
        for command in (
            ("discover", news),
            ("discover", data / SPEECHES_FILE),
            ("word", "add", "union", "--state", state),
            ("word", "redo", "race: race, races", "--state", state),
            ("rebuild", Path(directory, "years"), "--period", "year", "--state", state),
            ("rebuild", Path(directory, "damped"), "--damping", "0.8", "--state", state),
            ("sense", "merge", _QUERY_WORD, 0, 1, "--state", state),
            ("backup", Path(directory, "copy"), "--state", state),
            ("similar", _QUERY, "--state", state),
        ):
            cost = run_command(*command)
            label = " ".join(part.name if isinstance(part, Path) else str(part) for part in command)
            print_result(
                label.partition(" --state")[0],
                f"{cost.seconds:.1f} s, {cost.seconds / run_seconds:.2f}x the run; {cost.peak_megabytes:,.0f} MB",
            )
        measure_search(state)


if __name__ == "__main__":
    main()
