"""Training of a word's probes on a few labelled usages, with cross-validated accuracy and controls."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from stream_lscd.domain.arrays import normalize_vectors
from stream_lscd.domain.probes import ANSWERS, Probe
from stream_lscd.domain.usage import Usage
from stream_lscd.models.encoder import TransformerEncoder
from stream_lscd.training.bilinear import BilinearProbe

_FOLD_COUNT = 5
# Small, since a few labels are nearly always separable and the penalty only has to bound the weights.
_L2_PENALTY = 0.1


class ProbeExample(NamedTuple):
    usage: Usage
    proposition: str
    answer: int  # index into ANSWERS


def train_probes(
    labels: Sequence[ProbeExample], encoder: TransformerEncoder, untrained: TransformerEncoder
) -> list[Probe]:
    """Return one probe per proposition, from shared weights. `untrained` is the random-weights control."""
    usages = sorted({label.usage for label in labels})
    propositions = sorted({label.proposition for label in labels})
    usage_indices = {usage: index for index, usage in enumerate(usages)}
    examples = torch.tensor(
        sorted((usage_indices[label.usage], propositions.index(label.proposition), label.answer) for label in labels)
    )
    mentions, proposition_vectors = _embed_inputs(encoder, usages, propositions)
    is_correct = _cross_validate(mentions, proposition_vectors, examples)
    bare_targets = [Usage(text[start:end], 0, end - start) for text, start, end in usages]
    controls = {
        "word_alone": _cross_validate(*_embed_inputs(encoder, bare_targets, propositions), examples),
        "random_weights": _cross_validate(*_embed_inputs(untrained, usages, propositions), examples),
    }
    slopes, biases = _fit_probe(mentions, proposition_vectors, examples).compute_classifiers(proposition_vectors)
    probes = []
    for index, proposition in enumerate(propositions):
        mask = examples[:, 1] == index
        answers = examples[mask, 2]
        metadata = {
            "proposition": proposition,
            "n_labelled": len(answers),
            "accuracy": _compute_accuracy(is_correct[mask]),
            "controls": {"commonest_label": _compute_accuracy(answers == answers.mode().values)}
            | {name: _compute_accuracy(flags[mask]) for name, flags in controls.items()},
        }
        probes.append(Probe(metadata, slopes[index].numpy(), biases[index].numpy()))
    return probes


def _embed_inputs(encoder: TransformerEncoder, usages: list[Usage], propositions: list[str]) -> tuple[Tensor, Tensor]:
    mentions = torch.from_numpy(normalize_vectors(encoder.embed_usages(usages)))
    # QR preserves inner products in one dimension per proposition, which trains much faster.
    return mentions, torch.linalg.qr(torch.from_numpy(encoder.embed_sentences(propositions)).T).R.T


def _fit_probe(mentions: Tensor, propositions: Tensor, examples: Tensor) -> BilinearProbe:
    return BilinearProbe.from_examples(mentions, propositions, examples, len(ANSWERS), _L2_PENALTY)


def _cross_validate(mentions: Tensor, propositions: Tensor, examples: Tensor) -> Tensor:
    """Return for each example whether a probe fitted to the other folds predicts its answer."""
    predictions, folds = torch.empty(len(examples), dtype=torch.long), _assign_folds(examples)
    for fold in folds.unique():
        probe = _fit_probe(mentions, propositions, examples[folds != fold])
        predictions[folds == fold] = probe.compute_logits(mentions, propositions, examples[folds == fold]).argmax(1)
    return predictions == examples[:, 2]


def _assign_folds(examples: Tensor) -> Tensor:
    """Return each example's fold, grouped by usage and stratified by the usage's answers."""
    answers_by_usage: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for usage, proposition, answer in examples.tolist():
        answers_by_usage[usage].append((proposition, answer))
    ranks = torch.tensor(sorted(answers_by_usage, key=answers_by_usage.__getitem__)).argsort()
    return ranks[examples[:, 0]] % _FOLD_COUNT


def _compute_accuracy(is_correct: Tensor) -> float:
    return int(is_correct.sum()) / len(is_correct)
