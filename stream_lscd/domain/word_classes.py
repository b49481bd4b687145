"""Word classes, which a sense head writes into the first coordinates of each vector.

The coordinates are linear in the probabilities, so the mean vector of a cluster gives its members' mean probabilities.
They have this meaning only if the store's `Thresholds.has_word_classes` is true.
"""

import numpy as np

from stream_lscd.domain.arrays import FloatArray

NAME = "name"
WORD_CLASSES = (NAME, "noun", "verb", "adjective", "adverb")
# The coordinate of a class with probability 1. Names are set apart; parts of speech hardly affect distances.
CLASS_WEIGHTS = np.array([0.5, 0.1, 0.1, 0.1, 0.1], np.float32)
# The name probability that separates names from other usages.
NAME_THRESHOLD = 0.5
# In these languages a capital does not indicate a name.
LANGUAGES_WITH_CAPITALIZED_NOUNS = ("de", "lb")


def get_class_probabilities(vectors: FloatArray) -> FloatArray:
    """Return (..., `WORD_CLASSES`) for vectors of usages, or for sums or means of them."""
    weights = vectors[..., : len(WORD_CLASSES)].astype(np.float32) / CLASS_WEIGHTS
    probabilities: FloatArray = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-9)
    return probabilities


def get_name_probabilities(vectors: FloatArray) -> FloatArray:
    return get_class_probabilities(vectors)[..., WORD_CLASSES.index(NAME)]


def predict_part_of_speech(vector: FloatArray) -> str:
    """Return the most probable class of `vector` other than `NAME`."""
    return WORD_CLASSES[1 + int(get_class_probabilities(vector)[1:].argmax())]
