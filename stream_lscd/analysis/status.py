"""The status of a store: its periods, records and live sources."""

import time
from datetime import UTC, date, datetime

from stream_lscd.domain.periods import SECONDS_PER_DAY, format_timestamp, get_current_seconds, parse_duration
from stream_lscd.domain.rows import Row
from stream_lscd.storage.store import Store

# Loading a model, or clustering one word, delays the writer's heartbeat.
HEARTBEAT_TIMEOUT_SECONDS = 120


def get_status(store: Store) -> Row:
    metadata = store.metadata
    return {
        "format": store.format_version,
        "store": metadata.store_id,
        "words": store.words.list_words(),
        "retired_words": store.words.list_words(is_retired=True),
        "periods": store.periods.get_names_by_state(),
        "next_close": _get_next_close(store),
        "live": get_live_status(store),
        "records": store.records.count_outcomes(),
        "n_placed_in_middle": store.periods.count_coarsely_dated_documents(),
        "held": list_held_days(store),
        "unfinished_sources": metadata.unfinished_sources,
        "last_seq": store.scores.get_last_seq(),
        "model": metadata.model,
        "forms": metadata.forms,
        "settings": metadata.settings_values,
        "reading": metadata.read_option_values,
    }


def get_live_status(store: Store) -> Row | None:
    """Describe the last heartbeat. Return None if the writer had no live source or stopped cleanly."""
    if (heartbeat := store.metadata.heartbeat) is None:
        return None
    age_seconds, event_time = time.time() - heartbeat["at"], store.metadata.event_time
    heartbeat_time = get_current_seconds() - age_seconds
    return {
        "is_running": bool(heartbeat["sources"]) and age_seconds < HEARTBEAT_TIMEOUT_SECONDS,
        "seen_at": format_timestamp(heartbeat_time),
        "event_time": event_time and format_timestamp(event_time),
        "lag_seconds": event_time and max(round(heartbeat_time - event_time), 0),
        "sources": heartbeat["sources"],
    }


def list_held_days(store: Store) -> list[Row]:
    """Return the outlier days, which do not advance event time."""
    held, today = store.metadata.held_days, datetime.now(UTC).toordinal()
    rows = []
    for row in store.days.list_days_outside(held.get("through"), held.get("from")):
        reason = "is in the future" if row.day > today else "is far from the other dates"
        iso_date = date.fromordinal(row.day).isoformat()
        summary = {"date": iso_date, "n_documents": row.document_count, "cause": f"{iso_date} {reason}"}
        rows.append(summary | {"source": row.source, "line": row.location})
    return rows


def _get_next_close(store: Store) -> Row | None:
    """Describe the open period that closes first."""
    metadata = store.metadata
    period = store.periods.get_first_open_period(after_day=metadata.held_days.get("through") or -1)
    if period is None:
        return None
    lateness = metadata.lateness or "0"
    due_time = period.end * SECONDS_PER_DAY + parse_duration(lateness, "--lateness")
    return {
        "period": period.name,
        "due": format_timestamp(due_time) if period.end else None,
        "lateness": lateness,
        "n_documents": store.periods.get_size(period).document_count,
        "thin_words": store.usages.count_rare_words(period.name, metadata.settings_values["min_usages"]),
    }
