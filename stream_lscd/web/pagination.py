"""Cursor pagination for the API's list routes: one page as JSON, or all pages as CSV."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated, Literal, NamedTuple

from fastapi import HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse

from stream_lscd.domain.rows import Fields
from stream_lscd.output.formats import format_csv_lines, format_json
from stream_lscd.storage.store import Store, open_reader
from stream_lscd.web.responses import ResponseCache, StoreMismatchError, validate_store_id


class Page[Cursor](NamedTuple):
    json_rows: list[str]
    next_cursor: Cursor
    has_more: bool


type PageReader[Cursor] = Callable[[Store, Cursor], Page[Cursor]]


class ListRequest(NamedTuple):
    request: Request
    output_format: Literal["json", "csv"]
    cache: ResponseCache

    def build_response[Cursor](
        self, fields: Fields, read_page: PageReader[Cursor], cursor: Cursor, is_volatile: bool = False
    ) -> Response:
        """Respond with the rows after `cursor`. `fields` are the CSV columns."""
        if self.output_format == "csv":
            return self._stream_csv(fields, read_page, cursor)

        def render_json(store: Store) -> str:
            page = read_page(store, cursor)
            # The rows are already JSON, so they are inserted as text instead of being decoded.
            trailer = {"next": page.next_cursor, "has_more": page.has_more, "store": store.metadata.store_id}
            return f'{{"items": [{", ".join(page.json_rows)}], {format_json(trailer).removeprefix("{")}'

        return self.cache.build_response(self.request, render_json, is_volatile=is_volatile)

    def _stream_csv[Cursor](self, fields: Fields, read_page: PageReader[Cursor], cursor: Cursor) -> Response:
        # The first page is read before streaming starts, so that its errors can set the status code.
        with open_reader(self.cache.state_directory) as store:
            store_id, first_page = validate_store_id(self.request, store), read_page(store, cursor)

        def generate_chunks() -> Iterator[str]:
            page = first_page
            yield "".join(format_csv_lines(map(json.loads, page.json_rows), fields))
            while page.has_more:
                with open_reader(self.cache.state_directory) as store:
                    if store.metadata.store_id != store_id:
                        raise StoreMismatchError(store.metadata.store_id)
                    page = read_page(store, page.next_cursor)
                lines_with_header = format_csv_lines(map(json.loads, page.json_rows), fields)
                yield "".join(islice(lines_with_header, 1, None))

        file_name = self.request.url.path.rpartition("/")[2] + ".csv"
        headers = {"Content-Disposition": f'attachment; filename="{file_name}"', "X-Store": store_id}
        return StreamingResponse(generate_chunks(), media_type="text/csv", headers=headers)


async def parse_list_request(
    request: Request,
    format: Annotated[Literal["json", "csv"], Query(description="CSV holds every page.")] = "json",
    # Declared for the OpenAPI document; `validate_store_id` reads it.
    store: Annotated[str | None, Query(description="The `store` of your last reply: 409 if it was rebuilt.")] = None,
) -> ListRequest:
    """Reject unknown query parameters, since a misspelled filter would otherwise select every row."""
    route_parameters = request.scope["route"].dependant.query_params
    allowed_names = {parameter.alias for parameter in route_parameters} | {"format", "store"}
    if unknown_names := request.query_params.keys() - allowed_names:
        detail = f"Unknown query parameter {min(unknown_names)!r}. Use: {', '.join(sorted(allowed_names))}."
        raise HTTPException(422, detail)
    return ListRequest(request, format, request.app.state.response_cache)
