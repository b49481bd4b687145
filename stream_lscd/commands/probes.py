"""Training and storing probes from a file of labelled usages."""

from collections import Counter, defaultdict
from functools import cache, partial
from pathlib import Path

from stream_lscd.domain.commands import TrainProbes
from stream_lscd.domain.errors import NotFoundError, SourceError
from stream_lscd.domain.probes import ANSWERS
from stream_lscd.domain.progress import ProgressListener, ProgressReporter
from stream_lscd.domain.usage import Usage
from stream_lscd.executors.threads import open_thread_executor
from stream_lscd.inference.stored_models import get_encoder_spec, load_calibrated_models
from stream_lscd.models.encoder import TransformerEncoder
from stream_lscd.models.loading import load_transformer
from stream_lscd.sources.lexicons.examples import read_examples
from stream_lscd.storage.store import Store
from stream_lscd.training.propositions import ProbeExample, train_probes

_ALIASES = {"yes": "true", "1": "true", "1.0": "true", "no": "false", "0": "false", "0.0": "false", "?": "unknown"}
_MIN_USAGES_PER_LABEL, _MAX_PROPOSITIONS, _MAX_PROPOSITION_LENGTH = 3, 50, 120


def add_probes(store: Store, command: TrainProbes, device: str, listener: ProgressListener | None) -> list[str]:
    """Replace the probes of the words that the file labels, and return those words."""
    labels_by_word = _read_labels(store, command.path)
    for word, labels in labels_by_word.items():
        _validate_labels(word, labels, command.path)
    encoder = load_calibrated_models(store, device).encoder
    untrained = TransformerEncoder(load_transformer(get_encoder_spec(store).model, device, randomize_weights=True))
    tasks = ((word, partial(train_probes, labels, untrained=untrained)) for word, labels in labels_by_word.items())
    progress = ProgressReporter(len(labels_by_word), listener)
    with open_thread_executor(encoder) as executor:
        for word, probes in executor.run_tasks(tasks):
            store.probes.put_probes(word, probes)
            progress.report_work("Training probes", 1)
    store.metadata.increment_edit_count()
    return list(labels_by_word)


def _read_labels(store: Store, path: Path) -> dict[str, list[ProbeExample]]:
    """Return the distinct labels in `path` by word, sorted by word."""
    answers_by_word: defaultdict[str, dict[tuple[Usage, str], int]] = defaultdict(dict)
    resolve_form = cache(store.words.resolve_form)
    for usage, fields, location in read_examples(path, ["proposition", "label"]):
        label = str(fields["label"]).strip().lower()
        proposition = " ".join(str(fields["proposition"]).split())
        if (answer := _ALIASES.get(label, label)) not in ANSWERS:
            raise SourceError(f"{location}: the label is {label[:40]!r}; it must be true, false or unknown.")
        if len(proposition) > _MAX_PROPOSITION_LENGTH:
            raise SourceError(
                f"{location}: the proposition has {len(proposition):,} characters; "
                f"the maximum is {_MAX_PROPOSITION_LENGTH}."
            )
        try:
            word = resolve_form(str(fields.get("word") or usage.text[usage.start : usage.end]))
        except NotFoundError as error:
            raise SourceError(f"{location}: {error}") from None
        answer_index = ANSWERS.index(answer)
        if answers_by_word[word].setdefault((usage, proposition), answer_index) != answer_index:
            raise SourceError(f"{location}: an earlier line gives this text and proposition another label.")
    if not answers_by_word:
        raise SourceError(f"{path} contains no labels.")
    return {
        word: [ProbeExample(usage, proposition, answer) for (usage, proposition), answer in answers.items()]
        for word, answers in sorted(answers_by_word.items())
    }


def _validate_labels(word: str, labels: list[ProbeExample], path: Path) -> None:
    counts_by_proposition: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for label in labels:
        counts_by_proposition[label.proposition][ANSWERS[label.answer]] += 1
    if len(counts_by_proposition) > _MAX_PROPOSITIONS:
        raise SourceError(
            f"{path} has {len(counts_by_proposition):,} propositions for {word!r}; the maximum is {_MAX_PROPOSITIONS}."
        )
    for proposition, counts in counts_by_proposition.items():
        if sum(count >= _MIN_USAGES_PER_LABEL for count in counts.values()) < 2:
            formatted_counts = ", ".join(f"{count} {answer}" for answer, count in counts.items())
            raise SourceError(
                f"{path}: {proposition!r} needs {_MIN_USAGES_PER_LABEL} usages of {word!r} "
                f"for each of two labels, and has {formatted_counts}."
            )
