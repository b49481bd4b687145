"""The SQLite store: one writer, any number of readers."""

DEFAULT_STATE = "state"
