"""The latency of a live close, with and without idle time in which previews run its inference."""

import time
from queue import Queue
from tempfile import TemporaryDirectory
from threading import Thread

from benchmarks.common import create_parser, measure_seconds, print_result, read_jsonl
from benchmarks.datasets import NEWS_FILE, Record, select_targets
from stream_lscd import Tracker


def measure_close_seconds(records: list[Record], words: list[str], waits_for_previews: bool) -> float:
    """Stream January and February 2020, and return the time from sealing February to its publication."""
    input_queue: Queue[Record | None] = Queue()
    closed_periods: Queue[object] = Queue()

    def send_month(month: str) -> None:
        for record in records:
            if record["date"].startswith(month):
                input_queue.put(record)

    def close_previous_month(month: str) -> None:
        input_queue.put({"date": f"{month}-02", "text": "The next month has begun."})
        closed_periods.get()

    with TemporaryDirectory() as state:
        tracker = Tracker(state, targets=words)
        options = {"follow": True, "on_close": closed_periods.put}
        writer = Thread(target=tracker.run, args=(iter(input_queue.get, None),), kwargs=options)
        writer.start()
        send_month("2020-01")
        close_previous_month("2020-02")
        send_month("2020-02")
        while waits_for_previews and len(tracker.preview()) < len(words):
            time.sleep(0.2)
        seconds = measure_seconds(lambda: close_previous_month("2020-03"))
        input_queue.put(None)
        writer.join()
    return seconds


def main() -> None:
    records = read_jsonl(create_parser(__doc__).parse_args().data / NEWS_FILE)
    words = select_targets(records, first_rank=60, count=40)
    cold_seconds = measure_close_seconds(records, words, waits_for_previews=False)
    warm_seconds = measure_close_seconds(records, words, waits_for_previews=True)
    speedup = cold_seconds / warm_seconds
    print_result(
        f"Closing a month of {len(words)} words",
        f"{warm_seconds:.1f} s after previews, {cold_seconds:.1f} s without: {speedup:.0f}x",
    )


if __name__ == "__main__":
    main()
