"""The FastAPI application, and its routes outside /api."""

from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from stream_lscd.domain.errors import LscdError, NotFoundError
from stream_lscd.storage.store import Store, open_reader
from stream_lscd.web import api, metrics, pages
from stream_lscd.web.access import AccessMiddleware
from stream_lscd.web.responses import ResponseCache


def create_app(state_directory: Path, token: str | None = None) -> FastAPI:
    # FastAPI's documentation pages are disabled because they load scripts from a CDN.
    app = FastAPI(title="stream-lscd", version=version("stream-lscd"), docs_url=None, redoc_url=None)
    app.state.response_cache = cache = ResponseCache(state_directory)
    app.add_middleware(AccessMiddleware, token=token)
    app.include_router(api.router)

    # Both HTML pages are volatile, so their expensive fragment has a cache entry of its own.
    @app.get("/", include_in_schema=False)
    def get_overview_page(request: Request, requested_period: api.PeriodQuery = None) -> Response:
        def render_page(store: Store) -> str:
            # An empty `period` selects all periods, which is also the default unless the store has live sources.
            period = requested_period or None
            if requested_period is None and store.metadata.validated_sources:
                period = store.periods.get_last_closed_name()
            ranking = cache.get_or_render(store, ("ranking", period), lambda _: pages.render_ranking(store, period))
            return pages.render_overview_page(store, period, ranking.decode())

        return cache.build_response(request, render_page, "text/html", is_volatile=True)

    @app.get("/word", include_in_schema=False)
    def get_word_page(request: Request, form: Annotated[str, Query(alias="name")]) -> Response:
        def render_page(store: Store) -> str:
            word = store.words.resolve_form(form)
            report = cache.get_or_render(store, ("report", word), lambda _: pages.render_word_report(store, word))
            return pages.render_word_page(store, word, report.decode())

        return cache.build_response(request, render_page, "text/html", is_volatile=True)

    @app.get("/live.js", include_in_schema=False)
    def get_script() -> Response:
        return Response((Path(__file__).parent / "static/live.js").read_bytes(), media_type="text/javascript")

    @app.get("/alerts.atom", name="alerts", operation_id="alerts", response_class=Response)
    def get_alert_feed(request: Request, word: api.WordQuery = None) -> Response:
        """The latest alerts, as an Atom feed."""
        render_feed = partial(pages.render_alert_feed, word=word, base_url=str(request.base_url))
        return cache.build_response(request, render_feed, "application/atom+xml")

    @app.get("/metrics", name="metrics", operation_id="metrics", response_class=Response)
    def get_metrics(request: Request) -> Response:
        """For Prometheus."""
        return cache.build_response(request, metrics.render_metrics, CONTENT_TYPE_LATEST, is_volatile=True)

    @app.get("/health", name="health", operation_id="health")
    def check_health() -> Response:
        """200, or 503 if the store cannot be read, its live writer has died, or a source is down."""
        try:
            with open_reader(state_directory) as store:
                problems = metrics.list_health_problems(store)
        except LscdError:
            problems = ["the store cannot be read"]
        return JSONResponse({"ok": not problems, "problems": problems}, 503 if problems else 200)

    @app.exception_handler(LscdError)
    def handle_error(request: Request, error: LscdError) -> Response:
        status_code = 404 if isinstance(error, NotFoundError) else 503
        if request.url.path in ("/", "/word"):
            return HTMLResponse(pages.render_template("error.html", message=str(error)), status_code)
        return JSONResponse({"detail": str(error)}, status_code)

    return app
