"""RSS and Atom feeds."""

import html
import io
import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import feedparser
import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.records import RawRecord, UnreadableRecord, format_raw_record
from stream_lscd.domain.usage import compute_hash
from stream_lscd.sources.addresses import Address
from stream_lscd.sources.cleaning import strip_markup
from stream_lscd.sources.live import Delivery, SourceUnavailableError

_SOCKET_TIMEOUT_SECONDS, _DOWNLOAD_TIMEOUT_SECONDS = 20, 120
_MAX_MEGABYTES = 32
# Hashes of entries that have left the feed are retained, because a cache may serve an older version.
_MAX_REMOVED_HASHES = 2000
_RETRYABLE_STATUSES = (408, 425, 429)
_CONDITIONAL_HEADERS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_LONG_CHARACTER_REFERENCE = re.compile(rb"&#(\d{5,40}|[xX][0-9a-fA-F]{4,40});")
_logger = logging.getLogger(__name__)


class Feed:
    """A position is the headers for a conditional request, and the hashes of the entries already read."""

    def __init__(self, address: Address, interval_seconds: float) -> None:
        self._address, self.name, self.poll_interval_seconds = address, address.name, interval_seconds
        self.backlog: dict[str, int] = {}
        self._has_position = False
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "stream-lscd"
        if address.user or address.password:
            self._session.auth = (address.user.encode(), address.password.encode())  # type: ignore[assignment]

    def poll_records(self, positions: Mapping[str, Any]) -> Iterator[Delivery]:
        self._has_position = self.name in positions
        headers, hashes = positions.get(self.name) or ({}, [])
        response, body = self._fetch_feed(headers)
        if response.status_code != requests.codes.not_modified:
            feed = self._parse_feed(response, body)
            source = feed.feed.get("title") or self._address.hosts
            # Oldest first. An edited entry keeps its id, so it is read only once.
            entries = {_hash_entry(entry): entry for entry in reversed(feed.entries)}
            seen_hashes = set(hashes)
            new_entries = [entry for key, entry in entries.items() if key not in seen_hashes]
            if hashes and len(new_entries) == len(entries) > 1:
                _logger.warning("Every entry of %s is new, so some may have been missed.", self.name)
            hashes = [key for key in hashes if key not in entries][-_MAX_REMOVED_HASHES:] + list(entries)
            validators = [name for name in _CONDITIONAL_HEADERS if name in response.headers]
            headers = {_CONDITIONAL_HEADERS[name]: response.headers[name] for name in validators}
            records = [(_get_id(entry) or "an entry", _convert_entry(entry, source)) for entry in new_entries]
            yield Delivery(self.name, records, (headers, hashes))
        self.backlog = {self.name: 0}

    def close(self) -> None:
        self._session.close()

    def _fetch_feed(self, headers: dict[str, str]) -> tuple[requests.Response, bytes]:
        body, deadline = bytearray(), time.monotonic() + _DOWNLOAD_TIMEOUT_SECONDS
        try:
            with self._session.get(
                self._address.request_url, headers=headers, timeout=_SOCKET_TIMEOUT_SECONDS, stream=True
            ) as response:
                self._check_status(response)
                for block in response.iter_content(1 << 16):
                    body += block
                    if len(body) > _MAX_MEGABYTES << 20:
                        raise self._create_error(f"the response is larger than {_MAX_MEGABYTES} MB")
                    if time.monotonic() > deadline:
                        raise SourceUnavailableError(f"download timeout after {_DOWNLOAD_TIMEOUT_SECONDS} s")
        except (requests.RequestException, ValueError) as error:
            cause = getattr(error.args[0], "reason", error) if error.args else error
            raise SourceUnavailableError(self._address.redact_secrets(cause)) from None
        return response, bytes(body)

    def _check_status(self, response: requests.Response) -> None:
        status, retry_seconds = response.status_code, 0.0
        cause = f"the server returned {status} {response.reason}"
        if status >= 500 or status in _RETRYABLE_STATUSES:
            with suppress(InvalidHeader):
                retry_seconds = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
            raise SourceUnavailableError(cause, retry_seconds)
        if status >= 400:
            raise self._create_error(cause)

    def _parse_feed(self, response: requests.Response, body: bytes) -> Any:
        try:
            # Pass a stream: feedparser would interpret a string as a file name or a URL.
            feed = feedparser.parse(
                io.BytesIO(_LONG_CHARACTER_REFERENCE.sub(_remove_invalid_reference, body)),
                response_headers={"content-type": response.headers.get("Content-Type", "")},
                sanitize_html=False,
                resolve_relative_uris=False,
            )
        except Exception as error:  # Its lenient parser raises arbitrary exception types.
            raise self._create_error(f"the response cannot be parsed: {error}") from None
        if not feed.get("version"):
            raise self._create_error("the response is not an RSS or Atom feed")
        # feedparser accepts a truncated feed, including its incomplete last entry.
        body_end = body[-2000:].replace(b"\0", b"")
        if feed.bozo and not any(tag in body_end for tag in (b"rss>", b"feed>", b"RDF>")):
            raise SourceUnavailableError("the feed is truncated")
        return feed

    def _create_error(self, cause: str) -> SourceError:
        """The error is transient if the feed has been read before; otherwise the URL is probably wrong."""
        if self._has_position or self.backlog:
            return SourceUnavailableError(cause)
        return SourceError(f"Cannot read {self.name}: {cause}.")


def _remove_invalid_reference(reference: re.Match[bytes]) -> bytes:
    """Some feeds encode an emoji as references to two surrogates, on which feedparser fails."""
    return b"" if html.unescape(reference[0].decode()) == "\ufffd" else reference[0]


def _get_id(entry: Any) -> str | None:
    return entry.get("id") or entry.get("link") or None


def _hash_entry(entry: Any) -> int:
    # The link alone is not unique: all entries of a live blog share one.
    fallback_id = [entry.get("link"), entry.get("title"), entry.get("published") or entry.get("summary")]
    return compute_hash(format_raw_record(entry.get("id") or str(fallback_id)).encode())


def _convert_entry(entry: Any, source: str) -> RawRecord:
    title = _extract_text(entry.get("title_detail"))
    body = max(map(_extract_text, [entry.get("summary_detail"), *entry.get("content", [])]), key=len)
    text = body if title in body else f"{title}\n\n{body}".strip()
    record = {"id": _get_id(entry), "source": source, "text": text}
    # For a missing "updated", `entry.get` would return "published" and emit a warning.
    time_tuple = entry.get("published_parsed") or dict.get(entry, "updated_parsed")
    if not time_tuple or not 0 < time_tuple[0] < 10_000:
        return UnreadableRecord(format_raw_record(record), "the entry has no valid date")
    return {"time": datetime(*time_tuple[:6]).replace(tzinfo=UTC).isoformat()} | record


def _extract_text(detail: Any) -> str:
    text = detail.get("value", "") if detail else ""
    return strip_markup(text) if text and "html" in detail.get("type", "") else text
