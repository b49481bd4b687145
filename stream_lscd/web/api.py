"""The routes of the read-only JSON API. A route's docstring is its OpenAPI description."""

import json
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import create_model

from stream_lscd.analysis.probes import iterate_probe_rows
from stream_lscd.analysis.senses import iterate_sense_rows
from stream_lscd.analysis.status import get_status
from stream_lscd.analysis.substitutes import iterate_substitute_rows
from stream_lscd.analysis.usages import iterate_published_usages
from stream_lscd.domain import rows
from stream_lscd.output.formats import format_json
from stream_lscd.storage.scores import PublishedRowRepository
from stream_lscd.storage.store import Store
from stream_lscd.web.pagination import ListRequest, Page, parse_list_request
from stream_lscd.web.responses import ResponseCache, StoreMismatchError

_WORDS_PER_PAGE = 20
# The offset of a usage cursor that consists of a seq alone: after all usages of that score row.
_END_OFFSET = 1 << 62
_CURSOR_DESCRIPTION = "The `next` of your last reply."
_STATUS_DESCRIPTIONS = {
    304: "Nothing has changed since the ETag in If-None-Match.",
    404: "The store has no such word or period.",
    409: "The store was rebuilt, so the cursor is invalid.",
    503: "The store cannot be read.",
}

ListRequestDependency = Annotated[ListRequest, Depends(parse_list_request)]
WordQuery = Annotated[str | None, Query(alias="word", description="Only this word.")]
PeriodQuery = Annotated[str | None, Query(alias="period", description="Only this period, such as 2020-03.")]
LimitQuery = Annotated[int, Query(alias="limit", ge=1, le=10_000, description="The maximum row count of a page.")]
SeqCursorQuery = Annotated[int, Query(alias="after", ge=0, lt=1 << 63, description=_CURSOR_DESCRIPTION)]
UsageCursorQuery = Annotated[
    str, Query(alias="after", pattern=r"^[0-9]{1,18}(-[0-9]{1,18})?$", description=_CURSOR_DESCRIPTION)
]
WordCursorQuery = Annotated[str, Query(alias="after", description=_CURSOR_DESCRIPTION)]

type Endpoint = Callable[..., Response]
type WordRowReader = Callable[[Store, str], Iterable[rows.Row]]

router = APIRouter(prefix="/api")


def _register_list_route(
    name: str, fields: rows.Fields, cursor_type: type, description: str | None = None
) -> Callable[[Endpoint], Endpoint]:
    """Return a decorator that registers GET /api/`name`, with the OpenAPI schema of its pages."""
    row_model = create_model(name.removesuffix("s").title(), **fields)
    items_type = list[row_model]  # type: ignore[valid-type]
    page_model = create_model(name.title() + "Page", store=str, items=items_type, next=cursor_type, has_more=bool)
    responses: dict[int | str, Any] = {200: {"model": page_model, "content": {"text/csv": {}}}}
    responses |= {status_code: {"description": text} for status_code, text in _STATUS_DESCRIPTIONS.items()}
    return router.get(f"/{name}", name=name, operation_id=name, description=description, responses=responses)


def _validate_seq(store: Store, repository: PublishedRowRepository, seq: int) -> None:
    if seq > repository.get_last_seq():
        raise StoreMismatchError(store.metadata.store_id)


def _build_seq_page(json_rows: list[str], after_seq: int, limit: int) -> Page[int]:
    """`json_rows` holds up to `limit` + 1 rows. The extra row shows that there is another page."""
    page_rows = json_rows[:limit]
    return Page(page_rows, json.loads(page_rows[-1])["seq"] if page_rows else after_seq, len(json_rows) > limit)


def _add_published_rows_route(name: Literal["scores", "events"], fields: rows.Fields, description: str) -> None:
    @_register_list_route(name, fields, int, description)
    def list_published_rows(
        list_request: ListRequestDependency,
        cursor: SeqCursorQuery = 0,
        limit: LimitQuery = 1000,
        word: WordQuery = None,
        period: PeriodQuery = None,
    ) -> Response:
        def read_page(store: Store, after_seq: int) -> Page[int]:
            repository = store.scores if name == "scores" else store.events
            _validate_seq(store, repository, after_seq)
            return _build_seq_page(repository.list_json_rows(word, period, after_seq, limit + 1), after_seq, limit)

        return list_request.build_response(fields, read_page, cursor)


def _add_word_rows_route(name: str, fields: rows.Fields, read_rows: WordRowReader, description: str) -> None:
    @_register_list_route(name, fields, str, f"{description}, twenty words to a page.")
    def list_word_rows(
        list_request: ListRequestDependency, cursor: WordCursorQuery = "", word_filter: WordQuery = None
    ) -> Response:
        def read_page(store: Store, after_word: str) -> Page[str]:
            words = [word for word in store.words.select_words(word_filter) if word > after_word]
            page_words = words[:_WORDS_PER_PAGE]
            json_rows = [format_json(row) for word in page_words for row in read_rows(store, word)]
            return Page(json_rows, page_words[-1] if words else after_word, has_more=len(words) > _WORDS_PER_PAGE)

        return list_request.build_response(fields, read_page, cursor)


_add_published_rows_route("scores", rows.SCORE_FIELDS, "A row for each word and closed period. Rows never change.")
_add_published_rows_route("events", rows.EVENT_FIELDS, "New and lost senses, shifts and surges. Rows never change.")
_add_word_rows_route("senses", rows.SENSE_FIELDS, iterate_sense_rows, "Each word's current senses")
_add_word_rows_route("substitutes", rows.SUBSTITUTE_FIELDS, iterate_substitute_rows, "The stored substitutes")
_add_word_rows_route("probes", rows.PROBE_FIELDS, iterate_probe_rows, "Each proposition's shares of each answer")


@_register_list_route("usages", rows.USAGE_FIELDS, str)
def list_usages(
    list_request: ListRequestDependency,
    cursor: UsageCursorQuery = "0",
    limit: LimitQuery = 1000,
    word: WordQuery = None,
    period: PeriodQuery = None,
) -> Response:
    """The usages of closed periods, in order of publication."""

    def read_page(store: Store, page_cursor: str) -> Page[str]:
        seq_text, _, offset_text = page_cursor.partition("-")
        after_seq, after_offset = int(seq_text), int(offset_text or _END_OFFSET)
        _validate_seq(store, store.scores, after_seq)
        json_rows: list[str] = []
        usages = iterate_published_usages(store, word, period, after_seq, after_offset)
        for seq, offset, row in islice(usages, limit):
            json_rows.append(format_json(row))
            page_cursor = f"{seq}-{offset}"
        return Page(json_rows, page_cursor, has_more=next(usages, None) is not None)

    return list_request.build_response(rows.USAGE_FIELDS, read_page, cursor)


@_register_list_route("rejects", rows.REJECT_FIELDS, int)
def list_rejects(list_request: ListRequestDependency, cursor: SeqCursorQuery = 0, limit: LimitQuery = 100) -> Response:
    """Records that were rejected or late, with their cause and location."""

    def read_page(store: Store, after_seq: int) -> Page[int]:
        return _build_seq_page(list(map(format_json, store.rejects.list_rows(after_seq, limit + 1))), after_seq, limit)

    return list_request.build_response(rows.REJECT_FIELDS, read_page, cursor, is_volatile=True)


@_register_list_route("preview", rows.PREVIEW_FIELDS, int)
def list_previews(list_request: ListRequestDependency, word: WordQuery = None) -> Response:
    """Provisional scores of open periods, all in one page. They change, and give no alert."""

    def read_page(store: Store, cursor: int) -> Page[int]:
        return Page(list(map(format_json, store.previews.list_rows(word))), cursor, has_more=False)

    return list_request.build_response(rows.PREVIEW_FIELDS, read_page, 0, is_volatile=True)


@router.get("/status", name="status", operation_id="status")
def read_status(request: Request) -> Response:
    """The periods, the next close, the live sources and their lag, record counts and settings."""
    cache: ResponseCache = request.app.state.response_cache
    return cache.build_response(request, lambda store: format_json(get_status(store)), is_volatile=True)
