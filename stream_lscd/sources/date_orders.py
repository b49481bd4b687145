"""Per-source inference of the day and month order in dates such as 04/03/2020."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.event_time import is_negligible_share
from stream_lscd.domain.records import RawRecord, RecordLocation
from stream_lscd.sources.documents import RecordParser
from stream_lscd.sources.files import STREAM_NAME, FileSource

# Each unambiguous date is one vote. Reading a file stops at this count.
_MAX_VOTES = 1000


class DateOrderResolver:
    def __init__(self, parser: RecordParser) -> None:
        self._parser = parser
        self.file_names: Collection[str] = ()  # all input files of the run
        self.orders_by_source: dict[str, str] = {}
        self._get_file_votes = cache(self._count_file_votes)
        self._get_total_votes = cache(lambda: sum(map(self._get_file_votes, self.file_names), Counter[str]()))

    def infer_order(self, source: str, batch: Iterable[tuple[RecordLocation, RawRecord]]) -> str | None:
        """Infer a file's order from its dates, or else from all `file_names`, and a pipe's from `batch`.

        Queue messages are independent of each other, so no order is inferred for a queue.
        """
        if source == STREAM_NAME:
            votes = self._count_votes(batch)
        elif source in self.file_names:
            votes = self._get_file_votes(source) or self._get_total_votes()
        else:
            votes = self._count_file_votes(source)
        for order, count in votes.most_common(1):
            if is_negligible_share(votes.total() - count, votes.total()):
                self.orders_by_source[source] = order
        return self.orders_by_source.get(source)

    def _count_file_votes(self, name: str) -> Counter[str]:
        with suppress(SourceError):
            if os.path.isfile(name):
                return self._count_votes(FileSource(Path(name)).read_records(self._parser.read_options))
        return Counter()

    def _count_votes(self, records: Iterable[tuple[RecordLocation, RawRecord]]) -> Counter[str]:
        orders = (self._parser.infer_record_order(raw) for _, raw in records)
        return Counter(islice(filter(None, orders), _MAX_VOTES))
