"""The Python API: `Tracker`, `Results` and `Summary`."""
