import itertools
import random
import string
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import mkdtemp

import pytest
import torch
import transformers
from corpus import FILLER, MONEY, RIVER, TARGETS
from serving import MARKUP_TEXT, MARKUP_WORD, serve_store

from stream_lscd import Tracker


def save_tiny_model(directory, model_class=transformers.BertForMaskedLM, marks=(), **config):
    """Save a real architecture and tokenizer with small random weights, and return `directory` as a string."""
    is_mpnet = model_class is transformers.MPNetForMaskedLM  # Its embeddings always treat token 1 as padding.
    letters = list(string.ascii_lowercase + string.digits)
    special_tokens = ["[UNK]", "[PAD]"] if is_mpnet else ["[PAD]", "[UNK]"]
    words = [*special_tokens, "[CLS]", "[SEP]", "[MASK]", ".", ",", *RIVER, *MONEY, *FILLER, *TARGETS]
    vocabulary = list(dict.fromkeys([*words, *letters, *(f"##{letter}" for letter in letters)]))
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(vocabulary)})
    tokenizer.add_tokens(list(marks))
    tokenizer.save_pretrained(directory)
    sizes = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 128}
    config = model_class.config_class(
        vocab_size=len(tokenizer), pad_token_id=int(is_mpnet), **sizes | {"initializer_range": 0.1} | config
    )
    torch.manual_seed(0)
    model_class(config).save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def create_tracker(tmp_path, tiny_model):
    """Return a factory of trackers, each with its own store."""
    numbers = itertools.count()

    def create_with_options(**options):
        return Tracker(tmp_path / f"state{next(numbers)}", **{"model": tiny_model, "targets": TARGETS} | options)

    return create_with_options


@pytest.fixture
def start_broker(tmp_path, monkeypatch):
    """Return a factory of the sources in brokers.py, which are closed after the test."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:

        def start_source(broker_type, **options):
            return stack.enter_context(closing(broker_type(Path(mkdtemp(dir=tmp_path)), **options)))

        yield start_source


@pytest.fixture(scope="session")
def store_with_alerts(tmp_path_factory, tiny_model):
    """A store with alerts, rejects and an open period, whose words, texts and sources look like markup."""
    rng, records = random.Random(0), [{"time": "soon", "text": "=1+1"}] * 3
    for month, word, index in itertools.product(range(1, 6), ("bank", MARKUP_WORD, "garden"), range(40)):
        topic = MONEY if month > 2 and word != "garden" else RIVER
        names = " ".join("".join(rng.choices(string.ascii_lowercase, k=3)) for _ in range(7))
        left, right = (" ".join(rng.choices(topic[:2], k=9)) for _ in range(2))
        text = f"{left} bank {right} {names} {MARKUP_TEXT}"
        span = {"word": word, "start": text.index(" bank") + 1, "end": text.index(" bank") + 5}
        records.append({"time": f"2020-{month:02}-{index % 28 + 1:02}", "text": text, "source": MARKUP_WORD} | span)
    Tracker(state := tmp_path_factory.mktemp("alerts"), model=tiny_model).run(records)
    return state


@pytest.fixture(scope="session")
def http_get(store_with_alerts):
    with serve_store(store_with_alerts) as client:
        yield client
