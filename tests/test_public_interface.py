"""Every released CLI, HTTP and Python name still exists. New names need no change to the snapshot."""

import dataclasses
import inspect
import json
import lzma
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import requests
import typer

from stream_lscd import Progress, Results, Summary, Tracker
from stream_lscd.cli import app
from stream_lscd.training.substitutes import Recipe, train_substitutes

TESTS_DIRECTORY = Path(__file__).parent
SNAPSHOT = json.loads((TESTS_DIRECTORY / "public_interface.json").read_text())


def list_cli_names(command, path):
    """Yield each command, each option with its default, and each argument with its index."""
    yield path
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        default = "required" if parameter.required else json.dumps(parameter.default, default=str)
        if parameter in arguments:
            name = (parameter.metavar or parameter.name).upper()
            yield f"{path} argument {arguments.index(parameter)} {name} = {default}"
        else:
            yield from (f"{path} {name} = {default}" for name in parameter.opts + parameter.secondary_opts)
            if parameter.envvar:
                yield f"{path} {parameter.opts[0]} from ${parameter.envvar}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_cli_names(subcommand, f"{path} {name}")


def list_schema_fields(schema, components, prefix):
    """Yield the dotted path of each field in a JSON schema."""
    if "$ref" in schema:
        schema = components[schema["$ref"].rpartition("/")[2]]
    for name, field_schema in schema.get("properties", {}).items():
        yield prefix + name
        yield from list_schema_fields(field_schema, components, f"{prefix}{name}.")
    for nested_schema in filter(None, [schema.get("items"), *schema.get("anyOf", [])]):
        yield from list_schema_fields(nested_schema, components, prefix)


def list_http_names(specification):
    """Yield each route with its operation id, its parameters and the fields of its 200 response."""
    for path, operations in specification["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield f"{route} operation {operation['operationId']}"
            for parameter in operation.get("parameters", []):
                default = json.dumps(parameter["schema"].get("default"))
                yield f"{route} {parameter['in']} {parameter['name']} = {default}"
            for media_type, content in operation["responses"]["200"].get("content", {}).items():
                yield f"{route} returns {media_type}"
                components = specification["components"]["schemas"]
                yield from list_schema_fields(content.get("schema", {}), components, f"{route} field ")


def list_metric_names(exposition):
    """Yield each metric with its type, and with each label that its samples have."""
    yield from re.findall(r"^# TYPE (.+)$", exposition, re.MULTILINE)
    for name, label in re.findall(r"^(\w+)\{(\w+)=", exposition, re.MULTILINE):
        yield f"{name} label {label}"


def list_parameter_names(name, function):
    """Yield `name` and each parameter: by index if positional, and by name if usable as a keyword."""
    yield name
    parameters = [value for key, value in inspect.signature(function).parameters.items() if key != "self"]
    for index, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield f"{name}(*)"
        elif parameter.kind is parameter.VAR_KEYWORD:
            yield f"{name}(**)"
        else:
            yield f"{name}({parameter.name}=)"
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name}({index}: {parameter.name})"


def list_python_names():
    for public_class in (Results, Tracker):
        yield from list_parameter_names(public_class.__name__, public_class)
        for name, method in inspect.getmembers(public_class, inspect.isroutine):
            if not name.startswith("_"):
                yield from list_parameter_names(f"{public_class.__name__}.{name}", method)
    yield from (f"Summary.{field.name}" for field in dataclasses.fields(Summary))
    yield from list_parameter_names("Progress", Progress)
    yield from list_parameter_names("Recipe", Recipe)
    yield from list_parameter_names("train_substitutes", train_substitutes)


def assert_released_names_exist(section, current_names):
    assert SNAPSHOT[section]
    assert sorted(set(SNAPSHOT[section]) - set(current_names)) == []


@pytest.fixture(scope="module")
def fetch_text(tmp_path_factory):
    """Serve a store with a live writer's heartbeat, so that every metric is exposed."""
    database_path = tmp_path_factory.mktemp("state") / "store.db"
    database_path.write_bytes(lzma.decompress((TESTS_DIRECTORY / "stores/1.db.xz").read_bytes()))
    heartbeat = {"at": time.time(), "sources": [{"name": "queue", "state": "reading", "behind": 3}]}
    with closing(sqlite3.connect(database_path)) as connection, connection:
        rows = [("live", json.dumps(heartbeat)), ("event_time", "63720000000")]
        connection.executemany("REPLACE INTO meta VALUES (?, ?)", rows)

    command = [sys.executable, "-m", "stream_lscd", "serve", "--state", database_path.parent, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, requests.Session() as session:
        session.trust_env = False

        def fetch_path(path):
            response = session.get(base_url + path, timeout=30)
            response.raise_for_status()
            return response.text

        try:
            first_line = server.stderr.readline()
            assert "http://127.0.0.1:" in first_line
            base_url = re.search(r"http://127\.0\.0\.1:\d+", first_line)[0]
            yield fetch_path
        finally:
            server.terminate()


def test_cli_keeps_released_commands_options_and_defaults():
    assert_released_names_exist("cli", list_cli_names(typer.main.get_command(app), "stream-lscd"))


def test_http_api_keeps_released_routes_parameters_and_fields(fetch_text):
    assert_released_names_exist("http", list_http_names(json.loads(fetch_text("/openapi.json"))))


def test_status_route_keeps_released_fields(fetch_text):
    """The OpenAPI document has no schema for this response."""
    assert_released_names_exist("status", json.loads(fetch_text("/api/status")))


def test_metrics_keep_released_names_types_and_labels(fetch_text):
    assert_released_names_exist("metrics", list_metric_names(fetch_text("/metrics")))


def test_python_api_keeps_released_methods_parameters_and_fields():
    assert_released_names_exist("python", list_python_names())
