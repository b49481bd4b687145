"""Incremental clustering and the sense inventory, on plain arrays."""
