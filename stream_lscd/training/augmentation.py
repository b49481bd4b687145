"""Further training usages, derived from the labelled ones: synthetic new senses, and proper names."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from stream_lscd.domain.usage import Usage
from stream_lscd.domain.word_classes import NAME
from stream_lscd.training.corpora import LabelledUsage

# For each inventory.
_SYNTHETIC_SHARE, _MAX_SYNTHETIC_USAGES = 0.4, 3000
_MIN_USAGES_PER_SENSE, _MAX_USAGES_PER_SENSE = 3, 4
# A capitalized word that follows another word, and so does not start a sentence.
_CAPITALIZED_WORD = re.compile(r"(?<=\w )[A-Z][a-z]{2,}\b")
_MIN_LOWERCASE_SHARE = 0.6


def synthesize_senses(examples: Sequence[LabelledUsage]) -> Iterator[LabelledUsage]:
    """Yield usages in which a recipient word replaces a donor word, and takes the donor's sense.

    A pretrained model represents a word in a new sense by its old senses. These usages train a head to rely on the
    context instead. Both words have the same inventory and word class.
    """
    groups: defaultdict[tuple[str, str], defaultdict[str, list[LabelledUsage]]] = defaultdict(lambda: defaultdict(list))
    for example in examples:
        text, start, end = example.usage
        # Only a base form can be replaced grammatically. Offset 0 may be the headword of a definition.
        if start and text[start:end].lower() == example.word and example.word_class != NAME:
            groups[example.inventory, example.word_class][f"{example.word} {example.sense}"].append(example)
    donor_senses = {
        key: [usages for usages in senses.values() if len(usages) >= _MIN_USAGES_PER_SENSE]
        for key, senses in groups.items()
    }
    rng = random.Random(0)
    for inventory in dict.fromkeys(example.inventory for example in examples):
        recipients = [
            example
            for example in examples
            if example.inventory == inventory and donor_senses.get((inventory, example.word_class))
        ]
        word_counts = Counter(example.word for example in recipients)
        weights = [word_counts[example.word] ** -0.2 for example in recipients]
        sense_count = int(min(_SYNTHETIC_SHARE * len(recipients), _MAX_SYNTHETIC_USAGES) / _MAX_USAGES_PER_SENSE)
        for recipient in rng.choices(recipients, weights, k=sense_count) if recipients else ():
            donors = rng.choice(donor_senses[inventory, recipient.word_class])
            for donor in rng.sample(donors, min(len(donors), _MAX_USAGES_PER_SENSE)):
                text, start, _ = donor.usage
                if donor.word != recipient.word:
                    form = recipient.word.capitalize() if text[start].isupper() else recipient.word
                    yield donor._replace(usage=donor.usage.replace_target(form), word=recipient.word)


def find_names(examples: Sequence[LabelledUsage]) -> Iterator[LabelledUsage]:
    """Yield the unlabelled words that are capitalized inside a sentence, and are in lower case as targets elsewhere."""
    targets = {example.usage for example in examples}
    lowercase_forms = {text[start:end] for text, start, end in targets if text[start].islower()}
    for text in dict.fromkeys(example.usage.text for example in examples):
        words = text.split()
        if sum(word[0].islower() for word in words) >= _MIN_LOWERCASE_SHARE * len(words):
            for match in _CAPITALIZED_WORD.finditer(text):
                word, usage = match[0].lower(), Usage(text, *match.span())
                if word in lowercase_forms and usage not in targets:
                    yield LabelledUsage(usage, word, f"{word} {NAME}", NAME, NAME, NAME)
