"""Stored bytes, keys and hashes equal those of store format 1. Commit 0440d9c wrote the expected values."""

import hashlib
import json
import os
import sqlite3
import zlib
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import msgpack
import numpy as np
import pytest
import torch
from corpus import write_jsonl

from stream_lscd import Tracker
from stream_lscd.models.head import load_head
from stream_lscd.storage.serialization import pack_record, unpack_record

HEX_BY_RECORD_NAME = json.loads((Path(__file__).parent / "stores/records.json").read_text())
# Name in records.json -> msgpack extension code and keys in stored order.
RECORD_LAYOUTS = {
    "memory": (
        1,
        "clusters senses n_clusters_born n_senses_born n_periods reference pool history baseline tallies "
        "last_frequency_event has_moved",
    ),
    "cluster": (2, "id total count sense is_settled n_exposed n_missed n_idle portrait"),
    "sense": (3, "id past is_dormant standing distinct_from missed_since is_edited name is_ignored seed joined_to"),
    "sample": (4, "periods n labels candidates"),
    "trace": (5, "period keys documents sources times clusters senses frequency has_alerted"),
    "tally": (6, "period n n_documents n_all_documents n_tokens"),
    "portrait": (7, "n_documents documents words typical earliest"),
    "quotation": (8, "fields vector n_periods_before"),
}
# A plain text, non-ASCII punctuation and case folding, a context longer than the key's, a span, a reject.
INPUT_RECORDS = [
    {"time": "2020-01-02", "text": "She sat on the bank of the river."},
    {"time": "2020-01-03T12:30:00Z", "text": "«Straße» — the BANKS’ café,\u00a0closed!"},
    {
        "time": "2020-01-04",
        "text": "river water mud reeds boat fish flood " * 3 + "bank" + " money loan credit cash interest account" * 3,
    },
    {"time": "2020-01-05", "text": "A steep bank.", "word": "bank", "start": 8, "end": 12},
    {"time": "soon", "text": "The old bank."},
]
MODIFICATION_TIME = 1_600_000_000
READ_OPTIONS_JSON = (
    '{"time_field": null, "text_field": null, "date_order": null, "coarse_dates": null, "encoding": null, '
    '"markup": null, "where": ["time!=never"], "keep_fields": "time"}'
)


@pytest.fixture(scope="module")
def connection(tmp_path_factory, tiny_model):
    """A plain sqlite3 connection to a new store of INPUT_RECORDS."""
    directory = tmp_path_factory.mktemp("serialization")
    input_path = write_jsonl(directory / "records.jsonl", INPUT_RECORDS)
    os.utime(input_path, (MODIFICATION_TIME, MODIFICATION_TIME))
    options = {"model": tiny_model, "precision": "fp32", "where": "time!=never", "keep_fields": "time"}
    Tracker(directory / "state", device="cpu", targets="bank", **options).run(input_path, close=True)
    with closing(sqlite3.connect(directory / "state/store.db")) as connection:
        yield connection


def read_column(connection, query):
    return [value for (value,) in connection.execute(query)]


def read_metadata(connection, name):
    return json.loads(connection.execute("SELECT value FROM meta WHERE name = ?", (name,)).fetchone()[0])


@pytest.mark.parametrize("name", RECORD_LAYOUTS)
def test_record_round_trip_keeps_bytes_code_and_keys(name):
    expected_bytes = bytes.fromhex(HEX_BY_RECORD_NAME[name])
    expected_code, expected_keys = RECORD_LAYOUTS[name]
    value = unpack_record(expected_bytes)
    assert not isinstance(value, msgpack.ExtType)

    record_bytes = pack_record(value)
    checksum, body = record_bytes[:4], record_bytes[4:]
    version, extension = msgpack.unpackb(body)
    assert (version, extension.code) == (1, expected_code)
    assert list(msgpack.unpackb(extension.data)) == expected_keys.split()
    assert checksum == zlib.crc32(body).to_bytes(4)
    assert record_bytes == expected_bytes


def test_usage_keys_match_released_values(connection):
    assert read_column(connection, "SELECT key FROM usages ORDER BY time") == [
        6639268663444297055,
        -7956435092717525532,
        -6003975704707275936,
        825739564783938585,
    ]


def test_document_fingerprints_and_ids_match_released_values(connection):
    assert read_column(connection, "SELECT fingerprint FROM records ORDER BY fingerprint") == [
        -3347188427102186581,
        -3044487054650973308,
        1552382069788747753,
        5525429053821501687,
    ]
    assert read_column(connection, "SELECT document FROM usages ORDER BY time") == [
        "d5bfcf277840e384",
        "4cae447310a740f7",
        "158b2b448171a7e9",
        "d18c65dc164693ab",
    ]


def test_reject_hash_matches_released_value(connection):
    assert read_column(connection, "SELECT hash FROM rejects") == [5643276552800446112]


def test_settings_json_has_released_keys_and_values(connection, tiny_model):
    assert read_metadata(connection, "settings") == {
        "targets": {"bank": []},
        "language": "en",
        "old_spellings": False,
        "period": "month",
        "preset": None,
        "model": tiny_model,
        "head": "auto",
        "layers": [],
        "window": 16,
        "precision": "fp32",
        "max_usages": 500,
        "min_usages": 10,
        "baseline": None,
        "alpha": 0.05,
        "min_change": 0.04,
        "preference": "fixed",
        "damping": 0.7,
        "max_idle": 3,
        "trim": 0.0,
        "sed": "fast",
        "sed_usages": 24,
        "sed_top": 5,
        "replacements": {},
    }


def test_reading_json_has_released_keys_and_values(connection):
    assert read_metadata(connection, "reading") == json.loads(READ_OPTIONS_JSON)


def test_model_json_has_released_keys_and_weights_digest(connection, tiny_model):
    file_digest = hashlib.sha256(Path(tiny_model, "model.safetensors").read_bytes()).digest()
    model = read_metadata(connection, "model")
    assert model.pop("thresholds").keys() == {"preference", "sense_radius", "bandwidth", "has_word_classes"}
    assert model == {
        "name": tiny_model,
        "revision": hashlib.sha256(file_digest).hexdigest(),
        "head": None,
        "precision": "cpu-fp32",
    }


def test_grid_json_lists_axes_then_offsets(connection, tiny_model):
    hidden_size = json.loads(Path(tiny_model, "config.json").read_text())["hidden_size"]
    axes, offsets = read_metadata(connection, "grid")
    assert (np.shape(axes), np.shape(offsets)) == ((2, hidden_size), (2,))


def test_file_position_json_has_released_field_order(connection):
    """The read options are compared as text when a file is resumed, so their key order is fixed too."""
    (position,) = read_column(connection, "SELECT position FROM sources")
    digest = "8d331d905ec82ec45dacf6a7c91880bad09296ba6cda3719187a04f903be4dcb"
    assert json.loads(position) == [585, digest, MODIFICATION_TIME, READ_OPTIONS_JSON, 4, True]


@pytest.mark.parametrize(
    ("model_name", "expected_components"),
    [
        ("bert-base-uncased", [-0.086017, -0.021732, -0.024790, -0.058779]),
        ("bert-base-multilingual-cased", [-0.005493, -0.102179, 0.026701, -0.070897]),
    ],
)
def test_shipped_head_loads_and_returns_released_vector(model_name, expected_components):
    head = load_head((files("stream_lscd.models") / f"heads/{model_name}.safetensors").read_bytes())
    vector = head(torch.linspace(-1, 1, 768))
    assert vector.shape == (256,)
    assert vector[:4].tolist() == pytest.approx(expected_components, abs=1e-4)
