"""Cheap pickling of the usages that the writer sends to other processes."""

from collections.abc import Sequence
from typing import Any


class ColumnarList[Item](list[Item]):
    """A list that pickles named tuples of one type by column, which is several times faster than one by one."""

    def __reduce__(self) -> tuple[Any, ...]:
        if not (self and hasattr(self[0], "_fields")):
            return list, (list(self),)
        return _restore_rows, (type(self[0]), list(map(ColumnarList, zip(*self, strict=True))))


def _restore_rows(row_type: Any, columns: Sequence[Sequence[Any]]) -> list[Any]:
    return list(map(row_type, *columns))
