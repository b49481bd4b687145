"""User-facing exceptions. A message gives the cause, the location and the next step."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


class LscdError(Exception):
    """The base class of all exceptions that stream-lscd raises deliberately."""


class SettingsError(LscdError):
    """A setting is invalid, or contradicts the store."""


class SourceError(LscdError):
    """An entire source is unreadable."""


class RecordError(LscdError):
    """One record is invalid. It is stored as a reject, and the run continues."""


class DateOrderError(RecordError):
    """A date such as 04/03/2020 requires --date-order, or contradicts it."""


class ModelError(LscdError):
    """The model cannot be loaded or used."""


class WorkerError(LscdError):
    """A local or Ray worker is unreachable or has failed."""


class StoreError(LscdError):
    """The store is missing, locked, full or corrupt."""


class NotFoundError(StoreError):
    """The store has no such word, period or sense."""


def import_optional_dependency(module: str, purpose: str) -> Any:
    """Import `module` from the optional package of the same name. Errors name `purpose`."""
    if not find_spec(package := module.partition(".")[0]):
        raise LscdError(f"{purpose} requires an optional package: pip install {package.replace('_', '-')}")
    return import_module(module)
