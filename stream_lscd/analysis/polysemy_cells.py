"""Example usages of a word in one period, from mutually distant cells of the polysemy grid."""

from itertools import compress

import numpy as np

from stream_lscd.domain.arrays import IntArray, normalize_vectors
from stream_lscd.domain.cluster_summary import WordCounts, build_members
from stream_lscd.domain.rows import Row
from stream_lscd.storage.store import Store

_GRID_LEVEL, _MAX_CELLS, _MAX_USAGES = 3, 6, 1000


def list_polysemy_cells(store: Store, word: str, period: str | None) -> list[Row]:
    """Return one row per selected cell. None selects the latest period that has a polysemy score."""
    store.periods.validate_name(period)
    if (scored_sample := store.labels.find_polysemy_sample(word, period)) is None:
        return []
    sample, score = scored_sample
    indices = store.senses.load_resolver(word).find_included_indices(sample.labels[:_MAX_USAGES].tolist())
    if not indices:
        return []
    assert sample.precision is not None
    vectors = store.vectors.get_vectors(word, sample.period, sample.precision, _MAX_USAGES)
    usages = store.usages.list_sample(word, sample.period, indices[-1] + 1)
    vectors, usages = normalize_vectors(vectors[indices]), [usages[index] for index in indices]
    members = build_members(usages, store.metadata.get_settings().language, len(usages))
    cells = store.metadata.get_grid().assign_cells(vectors, _GRID_LEVEL)

    rows = []
    for cell in _select_cells(cells):
        is_inside = (cells == cell).all(1)
        inside, outside = (WordCounts.from_members(compress(members, mask)) for mask in (is_inside, ~is_inside))
        exemplar_index = int(np.where(is_inside, vectors @ vectors[is_inside].mean(0), -np.inf).argmax())
        rows.append(
            {
                "word": word,
                "period": sample.period,
                "polysemy": score,
                "cell": cell.tolist(),
                "share": float(is_inside.mean()),
                "keywords": inside.select_keywords(outside),
                "quotation": usages[exemplar_index].to_quotation(sample.period),
            }
        )
    return rows


def _select_cells(usage_cells: IntArray) -> list[IntArray]:
    """Return up to `_MAX_CELLS` coordinates by farthest-point sampling, starting from the fullest cell."""
    cells, counts = np.unique(usage_cells, axis=0, return_counts=True)
    # A cell with one usage is as likely to be a model error as a sense.
    candidates = [cells[index] for index in np.argsort(-counts, kind="stable") if counts[index] > 1]
    selected = candidates[:1]
    while len(selected) < min(_MAX_CELLS, len(candidates)):
        selected.append(max(candidates, key=lambda cell: np.square(np.array(selected) - cell).sum(1).min()))
    return selected
