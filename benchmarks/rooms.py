"""Li, Nye and Andreas (2021) on TextWorld: decoding facts about an entity from its last mention."""

import argparse
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import textworld
import torch
from torch import Tensor

from benchmarks.common import print_row
from benchmarks.probing import Span, add_tuning_options, load_variants, pool_spans
from stream_lscd.domain.probes import ANSWERS
from stream_lscd.training.bilinear import BilinearProbe

_WALKS_PER_GAME, _STEPS_PER_WALK, _RIDGE = 8, 5, 0.1
_EXCLUDED_COMMANDS = ("examine", "look", "inventory", "eat")
# TextWorld's entity type codes. The portable types are object, food and key.
_PORTABLE_TYPES, _CONTAINER, _SUPPORTER, _DOOR = "ofk", "c", "s", "d"
_ENTITY_TYPES = _PORTABLE_TYPES + _CONTAINER + _SUPPORTER + _DOOR
_PREPOSITIONS = {_CONTAINER: "in", _SUPPORTER: "on"}
# Columns of the label table. `BilinearProbe` reads the first three.
_ENTITY, _PROPOSITION, _ANSWER, _INITIAL_ANSWER, _TRANSCRIPT = range(5)


class Transcript(NamedTuple):
    text: str
    next_command: str
    answers: dict[str, dict[str, tuple[str, str]]]  # (current, initial), by entity and proposition
    mention_spans: dict[str, Span]  # the last mention of each entity


def answer_propositions(
    entity_types: dict[str, str], facts: set[tuple[str, ...]], mentioned: list[str], opened: set[str]
) -> dict[str, dict[str, str]]:
    """Return the answers for each `mentioned` entity, by proposition.

    Whether a container holds an item is unknown until it is in `opened` or the item is mentioned.
    """
    items = [name for name, entity_type in entity_types.items() if entity_type in _PORTABLE_TYPES]
    answers = {}
    for name in mentioned:
        entity_type = entity_types[name]
        values: dict[str, bool | str] = {}
        if name in items:
            values["is carried"] = ("in", name, "I") in facts
            values["is on the floor"] = any(fact[:2] == ("at", name) for fact in facts)
            for holder in mentioned:
                if preposition := _PREPOSITIONS.get(entity_types[holder]):
                    values[f"is {preposition} the {holder}"] = (preposition, name, holder) in facts
        else:
            if entity_type != _SUPPORTER:
                values |= {f"is {status}": (status, name) in facts for status in ("open", "closed", "locked")}
            for item in items if entity_type != _DOOR else ():
                is_known = entity_type == _SUPPORTER or name in opened or item in mentioned
                is_held = ("in", item, name) in facts or ("on", item, name) in facts
                values[f"holds the {item}"] = is_held if is_known else "unknown"
        if values:
            answers[name] = {f"the {name} {predicate}": str(value).lower() for predicate, value in values.items()}
    return answers


def play_game(seed: int, directory: str) -> Iterator[Transcript]:
    """Generate a game in `directory`, and yield the transcript after each step of several random walks."""
    options, rng = textworld.GameOptions(), random.Random(seed)
    options.seeds, options.nb_rooms, options.nb_objects, options.quest_length = seed, 2, 7, 2
    options.path = f"{directory}/{seed}.z8"
    game_path, game = textworld.make(options)
    types = {info.name: info.type for info in game.infos.values() if info.name and info.type in _ENTITY_TYPES}
    name_pattern = re.compile(rf"\b({'|'.join(map(re.escape, sorted(types, key=len, reverse=True)))})\b")
    environment = textworld.start(game_path, textworld.EnvInfos(facts=True, admissible_commands=True))
    for _ in range(_WALKS_PER_GAME):
        state, text = environment.reset(), ""
        initial_answers: dict[str, str] = {}
        opened: set[str] = set()
        # Skips the introduction, which names the quest's entities before they are visible.
        feedback = state.feedback[state.feedback.index("-= ") :]
        for _ in range(_STEPS_PER_WALK):
            text = " ".join(f"{text} {feedback.partition('>')[0]}".split())
            spans = {match[0]: match.span() for match in name_pattern.finditer(text)}
            facts = {(fact.name, *fact.names) for fact in state["facts"]}
            opened |= {name for name in spans if ("open", name) in facts}
            answers = {
                name: {key: (answer, initial_answers.setdefault(key, answer)) for key, answer in current.items()}
                for name, current in answer_propositions(types, facts, list(spans), opened).items()
            }
            commands = [command for command in state.admissible_commands if not command.startswith(_EXCLUDED_COMMANDS)]
            command = rng.choice(commands or ["look"])
            if answers:
                yield Transcript(text, command, answers, spans)
            state, _, is_done = environment.step(command)
            text, feedback = f"{text} > {command}.", state.feedback
            if is_done:
                break
    environment.close()


def load_games(count: int, work_directory: Path | None) -> list[list[Transcript]]:
    """Return the distinct transcripts of each game. They are cached in `work_directory`, if given."""
    cache_path = work_directory / f"{count} games.json" if work_directory else None
    if cache_path and cache_path.exists():
        return [list(map(Transcript._make, game)) for game in json.loads(cache_path.read_text())]
    with TemporaryDirectory() as directory:
        games = [
            list({transcript.text: transcript for transcript in play_game(seed, directory)}.values())
            for seed in range(1, count + 1)
        ]
    if cache_path:
        cache_path.write_text(json.dumps(games))
    return games


def print_accuracy(name: str, predictions: Tensor, test: Tensor) -> None:
    """Print the fractions of entities, transcripts and changed entities that have no wrong prediction."""
    errors = test[predictions != test[:, _ANSWER]]
    changed = test[test[:, _ANSWER] != test[:, _INITIAL_ANSWER]]
    error_rates = [
        torch.isin(rows[:, column].unique(), errors[:, column]).float().mean()
        for rows, column in ((test, _ENTITY), (test, _TRANSCRIPT), (changed, _ENTITY))
    ]
    print_row(name, *(f"{1 - rate:.1%}" for rate in error_rates))


def predict_answers(mentions: Tensor, propositions: Tensor, train: Tensor, test: Tensor) -> Tensor:
    probe = BilinearProbe.from_examples(mentions, propositions, train, len(ANSWERS), _RIDGE)
    return probe.compute_logits(mentions, propositions, test).argmax(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_tuning_options(parser, 1500)
    parser.add_argument("--games", type=int, default=100, help="the number of games; a fifth are held out")
    arguments = parser.parse_args()
    games = load_games(arguments.games, arguments.work)
    transcripts = [transcript for game in games for transcript in game]
    train_count = sum(map(len, games[: len(games) * 4 // 5]))
    entities = [
        (index, name, answers)
        for index, transcript in enumerate(transcripts)
        for name, answers in transcript.answers.items()
    ]
    claims = sorted({claim for *_, answers in entities for claim in answers})
    claim_indices = {claim: index for index, claim in enumerate(claims)}
    labels = torch.tensor(
        [
            (entity_index, claim_indices[claim], *map(ANSWERS.index, pair), transcript_index)
            for entity_index, (transcript_index, _, answers) in enumerate(entities)
            for claim, pair in answers.items()
        ]
    )
    is_train = labels[:, _TRANSCRIPT] < train_count
    train, test = labels[is_train], labels[~is_train]
    answer_counts = test[:, _ANSWER].bincount().tolist()
    print(f"{train_count} and {len(transcripts) - train_count} texts; answers: {answer_counts}")

    texts = [transcript.text for transcript in transcripts]
    spans = [[transcript.mention_spans[name] for name in transcript.answers] for transcript in transcripts]
    examples = [(transcript.text, transcript.next_command) for transcript in transcripts[:train_count]]
    print_row("", "Entity EM", "State EM", "Changed entities")
    print_accuracy("nothing changed", test[:, _INITIAL_ANSWER], test)
    for variant, generator in load_variants(arguments, f"rooms {arguments.games}", examples):
        propositions, mentions = pool_spans(generator, claims), pool_spans(generator, texts, spans)
        print_accuracy(variant, predict_answers(mentions, propositions, train, test), test)
        if variant == "tuned":
            names = pool_spans(generator, [name for _, name, _ in entities])
            print_accuracy("the name alone", predict_answers(names, propositions, train, test), test)


if __name__ == "__main__":
    main()
