"""Serialization of arrays and word states as msgpack records with a CRC-32 prefix."""

import sqlite3
import zlib
from typing import Any

import msgpack
import numpy as np

from stream_lscd.domain.cluster_summary import ClusterSummary, Quotation
from stream_lscd.domain.word_state import Cluster, FrequencyCounts, PeriodObservations, Sample, Sense, WordState

_RECORD_VERSION = 1
_ARRAY_CODE = 0
# The attribute for each stored key, by extension code and class. The codes, the keys, their order and the
# values under "standing" are part of the store format; the attribute names are not.
_ATTRIBUTES: dict[tuple[int, type], dict[str, str]] = {
    (1, WordState): {
        "clusters": "clusters",
        "senses": "senses",
        "n_clusters_born": "next_cluster_id",
        "n_senses_born": "next_sense_id",
        "n_periods": "n_periods",
        "reference": "reference",
        "pool": "pool",
        "history": "history",
        "baseline": "baseline",
        "tallies": "frequency_history",
        "last_frequency_event": "last_frequency_event",
        "has_moved": "has_changed",
    },
    (2, Cluster): {
        "id": "id",
        "total": "vector_sum",
        "count": "count",
        "sense": "sense",
        "is_settled": "is_confirmed",
        "n_exposed": "n_active_usages",
        "n_missed": "n_idle_usages",
        "n_idle": "n_idle_periods",
        "portrait": "summary",
    },
    (3, Sense): {
        "id": "id",
        "past": "pruned",
        "is_dormant": "is_dormant",
        "standing": "reported_status",
        "distinct_from": "distinct_from",
        "missed_since": "absent_since",
        "is_edited": "is_edited",
        "name": "name",
        "is_ignored": "is_ignored",
        "seed": "seed",
        "joined_to": "merged_into",
    },
    (4, Sample): {"periods": "periods", "n": "n", "labels": "labels", "candidates": "candidates"},
    (5, PeriodObservations): {
        "period": "period",
        "keys": "keys",
        "documents": "documents",
        "sources": "sources",
        "times": "times",
        "clusters": "clusters",
        "senses": "senses",
        "frequency": "frequency",
        "has_alerted": "has_alerted",
    },
    (6, FrequencyCounts): {
        "period": "period",
        "n": "n_usages",
        "n_documents": "n_documents",
        "n_all_documents": "n_period_documents",
        "n_tokens": "n_period_tokens",
    },
    (7, ClusterSummary): {
        "n_documents": "n_documents",
        "documents": "document_hashes",
        "words": "word_counts",
        "typical": "quotations",
        "earliest": "earliest",
    },
    (8, Quotation): {"fields": "fields", "vector": "vector", "n_periods_before": "period_index"},
}
# Keys that are named like their attribute, and are omitted while it is empty or has its default.
_OPTIONAL_KEYS: dict[type, tuple[str, ...]] = {
    WordState: ("pruned_clusters", "is_migrated"),
    Cluster: ("subsense", "name_sum", "n_headings", "n_reported"),
    Sense: ("kind", "is_lexicalized", "split_from", "trend"),
    PeriodObservations: ("n_periods",),
}
_CLASSES = dict(_ATTRIBUTES.keys())
_CODES = {record_class: code for code, record_class in _ATTRIBUTES}


def pack_record(value: Any) -> bytes:
    body = _pack([_RECORD_VERSION, value])
    return zlib.crc32(body).to_bytes(4) + body


def unpack_record(data: bytes) -> Any:
    body = memoryview(data)[4:]
    if zlib.crc32(body).to_bytes(4) != data[:4]:
        raise sqlite3.DatabaseError("a record fails its checksum")
    version, value = _unpack(body)
    if version != _RECORD_VERSION:
        raise sqlite3.DatabaseError(f"a record has the unknown version {version}, expected {_RECORD_VERSION}")
    return value


def _pack(value: Any) -> bytes:
    data: bytes = msgpack.packb(value, default=_encode_extension)
    return data


def _unpack(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, ext_hook=_decode_extension, strict_map_key=False)


def _encode_extension(value: Any) -> msgpack.ExtType:
    if isinstance(value, np.ndarray):
        return msgpack.ExtType(_ARRAY_CODE, _pack([value.dtype.str, value.shape, value.tobytes()]))
    code = _CODES[type(value)]
    fields = {key: getattr(value, attribute) for key, attribute in _ATTRIBUTES[code, type(value)].items()}
    for key in _OPTIONAL_KEYS.get(type(value), ()):
        if getattr(value, key) != getattr(type(value), key, []):
            fields[key] = getattr(value, key)
    return msgpack.ExtType(code, _pack(fields))


def _decode_extension(code: int, data: bytes) -> Any:
    if code == _ARRAY_CODE:
        dtype, shape, buffer = _unpack(data)
        return np.frombuffer(buffer, dtype).reshape(shape)
    record_class = _CLASSES[code]
    attributes = _ATTRIBUTES[code, record_class]
    return record_class(**{attributes.get(key, key): value for key, value in _unpack(data).items()})
