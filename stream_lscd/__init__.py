"""Track how the meanings of words change in a stream of dated text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stream_lscd.domain.errors import LscdError

if TYPE_CHECKING:
    from stream_lscd.api.results import Results
    from stream_lscd.api.tracker import Summary, Tracker
    from stream_lscd.domain.progress import Progress

__all__ = ["LscdError", "Progress", "Results", "Summary", "Tracker"]
_MODULES_BY_NAME = {
    "Progress": "domain.progress",
    "Results": "api.results",
    "Summary": "api.tracker",
    "Tracker": "api.tracker",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the query commands start quickly.
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
