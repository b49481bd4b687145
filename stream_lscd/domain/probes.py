"""A linear probe on usage vectors."""

from typing import NamedTuple

from stream_lscd.domain.arrays import FloatArray
from stream_lscd.domain.rows import Row

ANSWERS = ("true", "false", "unknown")


class Probe(NamedTuple):
    """Stored by position: the field order is part of the store format."""

    metadata: Row
    slopes: FloatArray  # (answers, width), for unit vectors
    biases: FloatArray
