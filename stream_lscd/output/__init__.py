"""Convert rows to tables, JSON, CSV and figures."""
