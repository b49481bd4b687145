"""Resolution of source arguments (paths, URLs, data frames, iterables) to source objects."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from stream_lscd.domain.errors import RecordError, SourceError, import_optional_dependency
from stream_lscd.domain.periods import parse_duration
from stream_lscd.domain.read_options import ReadOptions
from stream_lscd.domain.records import parse_fields
from stream_lscd.domain.settings import RunOptions
from stream_lscd.sources.addresses import Address, is_source_url
from stream_lscd.sources.files import STREAM_NAME, FileSource, FiniteSource, StreamSource, list_data_files
from stream_lscd.sources.formats import SUPPORTED_SUFFIXES, get_format_suffix
from stream_lscd.sources.formats.base import UNSUPPORTED_SUFFIXES
from stream_lscd.sources.live import LiveSource
from stream_lscd.sources.live.followed_files import FollowedPath
from stream_lscd.sources.live.pipes import FollowedStream

SourceArgument = str | os.PathLike[str] | Iterable[Any]
SourceReference = Path | StreamSource | Address
_FRAME_BATCH_ROWS = 1000
_logger = logging.getLogger(__name__)


def normalize_sources(arguments: Iterable[Any]) -> Iterator[SourceReference]:
    """Classify and validate source `arguments` without reading from them."""
    for argument in arguments:
        if isinstance(argument, Mapping):
            yield StreamSource([argument])
        elif hasattr(argument, "iloc"):
            yield StreamSource(_read_frame_records(argument))
        elif isinstance(argument, list | tuple) and argument and isinstance(argument[0], str | os.PathLike):
            yield from normalize_sources(argument)
        elif not isinstance(argument, str | os.PathLike):
            yield StreamSource(argument)
        elif argument == STREAM_NAME:
            yield StreamSource(sys.stdin.fileno())
        elif is_source_url(argument):
            yield Address(str(argument))
        elif (path := Path(argument)).exists():
            yield path if path.is_file() or path.is_dir() else StreamSource(path)
        else:
            # A mistyped URL may contain a password before the @.
            raise SourceError(f"There is no file or directory {str(argument).rpartition('@')[2]}.")


def open_finite_sources(reference: Path | StreamSource) -> list[FiniteSource]:
    if isinstance(reference, StreamSource):
        return [reference]
    if not reference.exists():
        raise SourceError(f"There is no file or directory {reference}.")
    if not reference.is_dir():
        return [FileSource(reference)]
    paths = list_data_files(reference, (*SUPPORTED_SUFFIXES, *UNSUPPORTED_SUFFIXES))
    supported = [path for path in paths if get_format_suffix(path) in SUPPORTED_SUFFIXES]
    if skipped := sorted(set(paths) - set(supported)):
        _logger.warning("Skipped files in unsupported formats: %d, such as %s.", len(skipped), skipped[0])
    if not supported:
        raise SourceError(f"The directory {reference} contains no {', '.join(SUPPORTED_SUFFIXES)} file.")
    return [FileSource(path) for path in supported]


def read_plain_records(path: Path, text_field: str | None = None) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """Yield (line, fields) from an auxiliary file, such as a dictionary. An invalid record is an error."""
    for source in open_finite_sources(path):
        for line, raw in source.read_records(ReadOptions(text_field=text_field)):
            try:
                yield line, parse_fields(raw)
            except RecordError as error:
                raise SourceError(f"{source.name}, line {line}: {error}.") from None


def open_sources(
    references: Iterable[SourceReference], read_options: ReadOptions, options: RunOptions
) -> tuple[list[FiniteSource], list[LiveSource]]:
    """Return the finite sources, which are read once, and the live sources, which are polled."""
    finite: list[FiniteSource] = []
    live: list[LiveSource] = []
    for reference in references:
        if isinstance(reference, Address):
            live.append(_open_remote_source(reference, options))
        elif not options.follow:
            finite += open_finite_sources(reference)
        elif isinstance(reference, Path):
            live.append(FollowedPath(reference, read_options))
        else:
            live.append(FollowedStream(reference, read_options))
    if len({source.name for source in live}) < len(live):
        raise SourceError(
            "Two live sources are identical or differ only in credentials, so they would share a position. Remove one."
        )
    return finite, live


def _open_remote_source(address: Address, options: RunOptions) -> LiveSource:
    if address.scheme in ("redis", "rediss"):
        from stream_lscd.sources.live.redis_stream import RedisStream

        return RedisStream(address, options.skip_expired)
    if address.scheme == "kafka":
        import_optional_dependency("confluent_kafka", "Kafka")
        from stream_lscd.sources.live.kafka_topic import KafkaTopic

        return KafkaTopic(address, options.skip_expired)
    if address.scheme in ("http", "https"):
        from stream_lscd.sources.live.feeds import Feed

        return Feed(address, parse_duration(options.feed_interval, "--feed-interval"))
    raise SourceError(f"Cannot read {address.scheme}:// URLs. Use redis, rediss, kafka, http or https.")


def _read_frame_records(frame: Any) -> Iterator[dict[str, Any]]:
    """Yield the rows of a pandas `frame`, including its index if that is named or contains timestamps."""
    index_name = frame.index.name or ("timestamp" if frame.index.dtype.kind == "M" else None)
    if index_name and index_name not in frame:
        frame = frame.reset_index(names=index_name)
    for start in range(0, len(frame), _FRAME_BATCH_ROWS):
        batch = frame.iloc[start : start + _FRAME_BATCH_ROWS].astype(object)
        for row in batch.where(batch.notna(), None).to_dict("records"):
            yield {name: value.tolist() if hasattr(value, "tolist") else value for name, value in row.items()}
