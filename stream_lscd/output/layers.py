"""Present the layer analysis as a table and as a plot."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from stream_lscd.domain.errors import LscdError, import_optional_dependency
from stream_lscd.domain.rows import Row

_COLOR_BY_CLASS = {"synonym": "#2a78d6", "antonym": "#1baf7a", "hypernym": "#eda100", "random": "#e34948"}


def summarize_layers(rows: Sequence[Row]) -> list[Row]:
    """Return each layer's mean distance per replacement class, and the `gap` from synonym to random."""
    distances_by_layer: defaultdict[int, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        distances_by_layer[row["layer"]][row["class"]].append(row["normalised"])
    table_rows = []
    for layer, distances in distances_by_layer.items():
        means = {name: fmean(distances[name]) for name in _COLOR_BY_CLASS if name in distances}
        table_rows.append({"layer": layer, **means, "gap": means["random"] - means["synonym"]})
    return table_rows


def create_figure(path: Path) -> Any:
    """Create a matplotlib figure. Validates the output `path` first, so that no computation is wasted."""
    if path.suffix.lower() not in (".svg", ".png", ".pdf") or not path.parent.is_dir():
        raise LscdError(f"--output {path} must end in .svg, .png or .pdf, and its directory must exist.")
    return import_optional_dependency("matplotlib.figure", "A plot").Figure(layout="constrained")


def plot_layers(figure: Any, rows_by_model: Mapping[str, Sequence[Row]], path: Path) -> None:
    """Draw one row of subplots per model and one column per part of speech, and save `figure` to `path`."""
    parts_of_speech = sorted({row["part_of_speech"] for rows in rows_by_model.values() for row in rows})
    figure.set_size_inches(2.7 * len(parts_of_speech), 0.7 + 2.3 * len(rows_by_model))
    grid = figure.subplots(len(rows_by_model), len(parts_of_speech), sharey=True, squeeze=False)
    for axes_row, (model, rows) in zip(grid, rows_by_model.items(), strict=True):
        axes_row[0].set_ylabel(Path(model).name, parse_math=False)
        for axes, part_of_speech in zip(axes_row, parts_of_speech, strict=True):
            subplot_rows = [row for row in rows if row["part_of_speech"] == part_of_speech]
            for class_name, color in _COLOR_BY_CLASS.items():
                series = [row for row in subplot_rows if row["class"] == class_name]
                layers, distances = [row["layer"] for row in series], [row["normalised"] for row in series]
                axes.plot(layers, distances, ".-", color=color)
            axes.set(title=part_of_speech, xlabel="layer")
            axes.locator_params("x", integer=True)
            axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Self-embedding distance, over that of a random word of any part of speech")
    figure.legend(list(_COLOR_BY_CLASS), loc="outside lower center", ncols=len(_COLOR_BY_CLASS), frameon=False)
    try:
        figure.savefig(path)
    except OSError as error:
        raise LscdError(f"Cannot write --output {path}: {error.strerror}.") from error
