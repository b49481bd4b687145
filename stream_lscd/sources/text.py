"""Encoding detection and incremental decoding."""

import codecs
import io
from collections.abc import Callable, Iterator
from pathlib import Path

from stream_lscd.domain.errors import SourceError
from stream_lscd.domain.records import MAX_RECORD_CHARACTERS

_MIN_BLOCK_BYTES = 1 << 18


def detect_encoding(data: bytes) -> str:
    import chardet

    encoding = chardet.detect(data, prefer_superset=False)["encoding"]
    # A file whose first bytes are ASCII may contain UTF-8 later.
    return "utf-8" if encoding in (None, "ascii") else str(encoding)


def read_text(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(detect_encoding(data))


def read_lines(
    stream: io.BufferedIOBase,
    encoding: str,
    is_growing: Callable[[], bool] | None = None,
    is_complete: Callable[[str], bool] | None = None,
) -> Iterator[str | None]:
    """Yield lines with their terminators, and None at each end of `stream` while `is_growing()` is true.

    In a growing stream, an unterminated last line is withheld unless `is_complete(line)` is true.
    """
    # Undecodable bytes become surrogates, so that only the record that contains them is rejected.
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    partial_line, is_start, is_partial_yielded = "", True, False
    while (block := stream.read1(max(_MIN_BLOCK_BYTES, len(partial_line)))) or (is_growing and is_growing()):
        text = partial_line + decoder.decode(block)
        if text and is_start:
            text, is_start = text.removeprefix("\ufeff"), False
        lines = io.StringIO(text, newline="").readlines()
        partial_line = lines.pop() if lines and not lines[-1].endswith("\n") else ""
        if len(partial_line) > MAX_RECORD_CHARACTERS:
            raise SourceError(f"a line has more than {MAX_RECORD_CHARACTERS:,} characters.")
        if lines:
            yield from lines[1:] if is_partial_yielded else lines
            is_partial_yielded = False
        if not block:
            if not is_partial_yielded and is_complete and is_complete(partial_line):
                is_partial_yielded = True
                yield partial_line
            yield None
    partial_line += decoder.decode(b"", final=True)
    if partial_line and not is_partial_yielded:
        yield partial_line
