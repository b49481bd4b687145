"""All accuracy figures, with default settings."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import alarms, gold
from benchmarks.common import create_parser

PARTS = {
    "english": gold.evaluate_english,
    "languages": gold.evaluate_languages,
    "corpora": gold.evaluate_corpora,
    "planted": alarms.evaluate_planted_senses,
    "shuffled": alarms.evaluate_false_alarms,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=Path, help="a directory in which stores are saved and reused")
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        for part in arguments.only:
            PARTS[part](arguments.data, arguments.work or Path(directory))


if __name__ == "__main__":
    main()
