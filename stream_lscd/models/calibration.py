"""Fixed sentences on which a model's scales are measured, independently of the user's text."""

from importlib.resources import files

from stream_lscd.domain.usage import Usage, parse_bracketed_usage

USAGES_PER_WORD = 6


def read_calibration_usages() -> list[Usage]:
    """Return usages of common words, `USAGES_PER_WORD` consecutive ones per word."""
    lines = files(__package__).joinpath("calibration.txt").read_text("utf-8").splitlines()
    return list(map(parse_bracketed_usage, lines))
