"""A simulated word whose true senses lie along the axes, updated without a model or a store."""

import itertools
import string

import numpy as np

from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.settings import Settings
from stream_lscd.domain.stored_usage import StoredUsage
from stream_lscd.domain.thresholds import PLAIN_HEAD_THRESHOLDS
from stream_lscd.domain.usage import parse_bracketed_usage
from stream_lscd.domain.word_classes import CLASS_WEIGHTS
from stream_lscd.domain.word_state import WordState
from stream_lscd.scoring.update import UpdateInput, confirm_results, update_words
from stream_lscd.scoring.word_period import PeriodContext, WordPeriod
from stream_lscd.storage.serialization import pack_record, unpack_record

WIDTH = 32
TOPICS = ["river", "money", "pilot", "snow"]
VOCABULARY = np.array(["".join(pair) + "q" for pair in itertools.product(string.ascii_lowercase, repeat=2)])


def use_default(index, sense):
    return None


class SimulatedWord:
    def __init__(self, n_words=1, seed=0, thresholds=None, **settings):
        self.thresholds = PLAIN_HEAD_THRESHOLDS._replace(**thresholds or {})
        self.settings, self.state, self.n_words = Settings(**settings), WordState(), n_words
        self.rng, self.vectors, self.events = np.random.default_rng(seed), {}, []
        self.directions, self.noise_scales = np.eye(WIDTH), np.ones(WIDTH)

    def close_period(
        self,
        *counts,
        document=use_default,
        source=use_default,
        text=use_default,
        day=use_default,
        prefix=use_default,
        document_noise=0.0,
        **context,
    ):
        """Close a period with `counts[i]` usages of true sense i, and return its score row.

        `document`, `source`, `text`, `day` and `prefix` map a usage's index and true sense to a value, or to
        a false value for the default. `prefix` starts the text, and has the target in square brackets.
        `document_noise` is the standard deviation of an offset per document.
        """
        period = f"{2000 + len(self.vectors)}"
        self.true_senses = self.rng.permutation(np.repeat(range(len(counts)), counts))
        usages, offsets = [], {}
        for index, sense in enumerate(self.true_senses):
            words = text(index, sense) or " ".join([TOPICS[sense], *self.rng.choice(VOCABULARY, 6)])
            usage = parse_bracketed_usage(f"{prefix(index, sense) or '[word]'} {words}")
            time = f"{period}-01-{day(index, sense) or 1:02}"
            document_id = document(index, sense) or str(index)
            usages.append(StoredUsage(usage.compute_key("word"), time, document_id, source(index, sense) or "", usage))
            offsets.setdefault(document_id, self.rng.normal(0, document_noise, WIDTH))
        noise = self.rng.normal(0, 0.08, (len(usages), WIDTH))
        noise += np.reshape([offsets[usage.id] for usage in usages], noise.shape)
        vectors = self.directions[self.true_senses] + noise * self.noise_scales[self.true_senses, None]
        if self.thresholds.has_word_classes:
            # Unit vectors whose word class is a noun.
            classes = np.tile(CLASS_WEIGHTS * [0, 1, 0, 0, 0], (len(vectors), 1))
            vectors = normalize_vectors(np.hstack([classes, vectors]))
        self.vectors[period] = vectors.astype(np.float32)

        word_period = WordPeriod(
            "word",
            PeriodContext(period, self.n_words, **context),
            len(usages),
            len(offsets),
            unpack_record(pack_record(self.state)),
            self.settings.min_usages,
        )
        vectors = {name: self.vectors[name][:n] for name, n in word_period.required_vector_counts.items()}
        [self.result] = update_words([UpdateInput(word_period, usages, vectors, [])], self.settings, self.thresholds)
        confirm_results([self.result], self.n_words, self.settings.alpha)
        self.state = self.result.state
        self.events += self.result.events
        return self.result.row

    def get_sense_ids(self, true_sense):
        """Return the ids of the senses assigned to the last period's usages of `true_sense`."""
        sense_by_cluster = self.state.get_sense_ids_by_cluster()
        return {sense_by_cluster[label] for label in self.result.labels[self.true_senses == true_sense]}

    @property
    def event_kinds(self):
        return [event["kind"] for event in self.events]
