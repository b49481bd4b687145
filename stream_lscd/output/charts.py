"""Chart geometry for the SVG templates. Coordinates are percentages of the chart's width and height."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from stream_lscd.domain.rows import Row

# Senses beyond this count share one grey, whose color index is COLOR_COUNT.
COLOR_COUNT = 8

type Series = Sequence[float | None]


def compute_x(index: int, period_count: int) -> float:
    """Return the horizontal center of the period at `index`."""
    return round(100 * (index + 0.5) / period_count, 2)


def compute_y(value: float, axis_max: float) -> float:
    """Return the distance from the top edge of `value`, clamped to 0..`axis_max`."""
    return round(100 - 100 * max(min(value / axis_max, 1), 0), 2)


def compute_axis_max(values: Series, lower_bound: float = 0) -> float:
    """Return the smallest round number that is at least `lower_bound` and every value."""
    max_value = max([lower_bound, *filter(None, values)]) or 1
    unit = 10.0 ** math.floor(math.log10(max_value))
    return next(step * unit for step in (1, 2, 3, 4, 5, 6, 8, 10) if step * unit >= max_value * 0.9999)


def compute_bar_gap(period_count: int) -> float:
    """Return the fraction of a period's width to leave empty. Narrow bars get no gap."""
    return 0.08 if period_count < 100 else 0


def build_line_path(values: Series, axis_max: float) -> str:
    """Return an SVG path that breaks at each None. `h0` makes an isolated value render as a dot."""
    points = [
        None if value is None else f"{compute_x(index, len(values))} {compute_y(value, axis_max)}"
        for index, value in enumerate(values)
    ]
    segments = ("L".join(filter(None, group)) for _, group in groupby(points, key=bool))
    return "".join(f"M{segment}h0" for segment in segments if segment)


def build_bar_path(tops: Series, axis_max: float, bottoms: Sequence[float] = (), gap: float = 0) -> str:
    """Return an SVG path with one bar per period, from `bottoms` (default 0) to `tops`."""
    width = 100 / max(len(tops), 1)
    bars = []
    for index, top in enumerate(tops):
        bottom = bottoms[index] if bottoms else 0
        if top and top > bottom:
            left, bar_width = (index + gap / 2) * width, width * (1 - gap)
            bottom_y, top_y = compute_y(bottom, axis_max), compute_y(top, axis_max)
            bars.append(f"M{left:.3f} {bottom_y}V{top_y}h{bar_width:.3f}V{bottom_y}z")
    return "".join(bars)


def select_ticks(periods: Sequence[str], max_count: int) -> list[tuple[float, str]]:
    """Return the x coordinate and name of at most `max_count` evenly spaced periods."""
    step = math.ceil(len(periods) / max_count) or 1
    return [(compute_x(index, len(periods)), periods[index]) for index in range(step // 2, len(periods), step)]


def assign_colors(senses: Sequence[Row]) -> dict[int, int]:
    """Map the ids of the largest senses to color indices, in id order so that colors rarely change."""
    weights = {row["sense"]: sum(entry["share"] * entry["n"] for entry in row["periods"]) for row in senses}
    largest_ids = [sense_id for sense_id, weight in Counter(weights).most_common(COLOR_COUNT) if weight]
    return {sense_id: color_index for color_index, sense_id in enumerate(sorted(largest_ids))}


def build_share_bands(senses: Sequence[Row], periods: Sequence[str], color_by_sense: dict[int, int]) -> dict[int, str]:
    """Stack the shares of `senses` in each period, and return each band's SVG path by color index."""
    shares_by_color = [dict.fromkeys(periods, 0.0) for _ in range(COLOR_COUNT + 1)]
    for sense in senses:
        shares = shares_by_color[color_by_sense.get(sense["sense"], COLOR_COUNT)]
        for entry in sense["periods"]:
            shares[entry["period"]] += entry["share"]
    bands, bottoms = {}, [0.0] * len(periods)
    for color_index, shares in enumerate(shares_by_color):
        tops = [bottom + share for bottom, share in zip(bottoms, shares.values(), strict=True)]
        if path := build_bar_path(tops, 1, bottoms, compute_bar_gap(len(periods))):
            bands[color_index] = path
        bottoms = tops
    return bands
