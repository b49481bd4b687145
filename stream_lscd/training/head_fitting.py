"""The optimization of a sense head. docs/heads.md names the data on which the hyperparameters were chosen."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, dropout, normalize

from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.word_classes import NAME, WORD_CLASSES
from stream_lscd.models.head import SENSE_WIDTH, ContextHead
from stream_lscd.training.corpora import WORDNET_INVENTORY, LabelledUsage

_BATCH_SIZE, _PAIRS_PER_WORD = 384, 6
_MIN_STEPS, _MAX_STEPS, _USAGES_PER_STEP = 100, 700, 80
_LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 1e-3, 0.05, 0.3
# Inventories are sampled in proportion to their usages, up to this many.
_MAX_INVENTORY_WEIGHT = 12_000
_STATISTICS_USAGES = 8000
# P(same sense) = sigmoid(_LOGIT_SCALE * (cosine - _COSINE_MIDPOINT)). This puts every head on one scale.
_COSINE_MIDPOINT, _LOGIT_SCALE = 0.6, 8.0
# The target probability for WordNet senses of one category, which a dictionary often treats as one sense.
_SAME_CATEGORY_TARGET = 0.3
_SYNONYM_WEIGHT, _SYNONYM_TEMPERATURE = 0.3, 0.1
_CATEGORY_WEIGHT, _WORD_CLASS_WEIGHT, _GEOMETRY_WEIGHT = 0.05, 0.3, 0.7
# Names are about this many times as common in a training batch as among a word's usages.
_NAME_OVERSAMPLING = 6


def fit_head(
    head: ContextHead, states: Tensor, examples: Sequence[LabelledUsage], listener: ProgressListener | None
) -> None:
    """Fit `head` to map usages of one sense to similar vectors. `states` is (examples, layers, width)."""
    sample = states[:: 1 + len(states) // _STATISTICS_USAGES].flatten(1).float()
    head.input_mean, head.input_deviation = sample.mean(0), sample.std(0) + 1e-3
    objective = _Objective(examples).to(states.device)
    optimizer = torch.optim.AdamW([*head.parameters(), *objective.parameters()], weight_decay=_WEIGHT_DECAY, fused=True)
    step_count = min(_MAX_STEPS, max(_MIN_STEPS, len(examples) // _USAGES_PER_STEP))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, step_count, pct_start=0.1)
    progress = ProgressReporter(step_count, listener)
    for indices in islice(_sample_batches(examples), step_count):
        inputs = head.standardize_states(states[indices].float())
        loss = objective(indices, inputs, *head.compute_outputs(dropout(inputs, _DROPOUT)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        progress.report_work("Training", 1)
    head.classifier.bias.data[WORD_CLASSES.index(NAME)] -= math.log(_NAME_OVERSAMPLING)


class _Objective(torch.nn.Module):
    """The loss of a batch, with the labels of all examples and the auxiliary category classifier."""

    labels: Tensor

    def __init__(self, examples: Sequence[LabelledUsage]) -> None:
        super().__init__()
        categories = _encode_labels([example.category for example in examples])
        columns = [
            _encode_labels([_get_group(example) for example in examples]),
            _encode_labels([example.sense for example in examples]),
            np.where([bool(example.category) for example in examples], categories, -1),
            [WORD_CLASSES.index(example.word_class) if example.word_class else -1 for example in examples],
            [example.inventory == WORDNET_INVENTORY for example in examples],
            [example.inventory != NAME for example in examples],
        ]
        self.register_buffer("labels", torch.from_numpy(np.array(columns, np.int64)))
        self.category_classifier = torch.nn.Linear(SENSE_WIDTH, int(categories.max()) + 1)

    def forward(self, indices: list[int], inputs: Tensor, vectors: Tensor, class_logits: Tensor) -> Tensor:
        groups, senses, categories, word_classes, is_wordnet, has_sense = self.labels[:, indices]
        cosines = vectors @ vectors.T
        is_diagonal = torch.eye(len(indices), dtype=torch.bool, device=vectors.device)
        same_word, same_sense, same_category = (
            (ids[:, None] == ids) & ~is_diagonal & has_sense.bool() for ids in (groups, senses, categories)
        )

        # 1. Within a word, the cosine predicts whether two usages share a sense.
        targets = torch.maximum(same_sense.float(), _SAME_CATEGORY_TARGET * same_category * is_wordnet)
        logits = _LOGIT_SCALE * (cosines[same_word] - _COSINE_MIDPOINT)
        loss = binary_cross_entropy_with_logits(logits, targets[same_word])
        # 2. Across words, the nearest usages are those of the same sense.
        log_probs = (cosines / _SYNONYM_TEMPERATURE).masked_fill(is_diagonal, -1e4).log_softmax(1)
        loss -= _SYNONYM_WEIGHT * ((log_probs * same_sense).sum(1) / same_sense.sum(1).clamp_min(1)).mean()
        # 3. Within a word, the cosines follow the pretrained model's, which knows senses that no label covers.
        unit_inputs = normalize(inputs)
        pretrained_cosines = (unit_inputs @ unit_inputs.T)[same_word]
        loss -= _GEOMETRY_WEIGHT * torch.corrcoef(torch.stack([cosines[same_word], pretrained_cosines]))[0, 1]
        # 4. A vector predicts its category, which generalizes to unseen words.
        category_logits = _LOGIT_SCALE * self.category_classifier(vectors)
        loss += _CATEGORY_WEIGHT * cross_entropy(category_logits, categories, ignore_index=-1, reduction="none").mean()
        # 5. The word class. A usage without one is any class except the first, which is a name.
        class_log_probs = class_logits.log_softmax(1)
        known_log_probs = class_log_probs.gather(1, word_classes.clamp_min(0)[:, None])[:, 0]
        label_log_probs = torch.where(word_classes < 0, class_log_probs[:, 1:].logsumexp(1), known_log_probs)
        return loss - _WORD_CLASS_WEIGHT * label_log_probs.mean()


def _get_group(example: LabelledUsage) -> str:
    """Senses are compared within a group. Dictionaries separate a noun from its verb, even if they mean the same."""
    return f"{example.inventory} {example.word} {'' if example.word_class == NAME else example.word_class}"


def _encode_labels(labels: list[str]) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def _sample_batches(examples: Sequence[LabelledUsage]) -> Iterator[list[int]]:
    """Yield batches of indices without end. They consist of same-sense pairs, and oversample rare words."""
    rng = random.Random(0)
    inventories: defaultdict[str, defaultdict[str, defaultdict[str, list[int]]]]
    inventories = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for index, example in enumerate(examples):
        inventories[example.inventory][_get_group(example)][example.sense].append(index)
    words, weights = [], []
    for groups in inventories.values():
        words += [list(senses.values()) for senses in groups.values()]
        sizes = np.array([sum(map(len, senses.values())) for senses in groups.values()])
        weights += list(sizes**0.6 / (sizes**0.6).sum() * min(int(sizes.sum()), _MAX_INVENTORY_WEIGHT))
    cumulative_weights = list(accumulate(weights))
    while True:
        batch: set[int] = set()
        while len(batch) < min(_BATCH_SIZE, len(examples) // 2):
            [senses] = rng.choices(words, cum_weights=cumulative_weights)
            for indices in rng.choices(senses, list(map(len, senses)), k=_PAIRS_PER_WORD):
                batch.update(rng.sample(indices, min(len(indices), 2)))
        yield sorted(batch)
