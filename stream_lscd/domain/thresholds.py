"""Distance thresholds, which depend on the encoder."""

from typing import NamedTuple


class Thresholds(NamedTuple):
    # The field names are stored as JSON keys.
    preference: float  # of affinity propagation, as a cosine similarity
    sense_radius: float  # the cosine distance within which two centroids are one sense
    bandwidth: float  # of the two-sample test's kernel, as a cosine distance
    has_word_classes: bool = False  # whether vectors start with the coordinates of `domain.word_classes`

    @classmethod
    def from_mean_distance(cls, mean_distance: float) -> "Thresholds":
        """`mean_distance` is between usages of one word. The factors were tuned on SemCor."""
        return cls(1 - 1.5 * mean_distance, 0.45 * mean_distance, mean_distance)


# For heads without word classes. Tuned on SemCor words that were held out from the head.
PLAIN_HEAD_THRESHOLDS = Thresholds(preference=0.6, sense_radius=0.21, bandwidth=0.3)
# Training calibrates every head to this scale.
HEAD_THRESHOLDS = Thresholds(preference=0.85, sense_radius=0.2, bandwidth=0.3, has_word_classes=True)
