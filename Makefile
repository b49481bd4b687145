BIN := .venv/bin
# uv finds or downloads the interpreter that .python-version names. Without uv on PATH, pip installs it into .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
apt_install = { $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq --no-install-recommends $(1); } \
	|| { echo "Install $(1), then try again."; exit 1; }

# Without cached bytecode, every process that imports torch takes several times as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install system-packages demo test lint heads

install: .venv/installed

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/installed: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --python .venv --editable ".[demo,dev]"
	touch $@

demo: install
	$(BIN)/stream-lscd demo

# The tests start a real Redis server and a real browser.
system-packages:
	@command -v redis-server >/dev/null || $(call apt_install,redis-server)
	@{ command -v chromium || command -v chromium-browser || command -v google-chrome; } >/dev/null || $(call apt_install,chromium)

test: install system-packages
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the default sense heads from the data sets in DATA (docs/heads.md).
HEADS := stream_lscd/models/heads
TRAIN_HEAD = $(BIN)/stream-lscd train head --wordnet /usr/share/wordnet --semcor $(DATA)/semcor/sentences.jsonl.gz \
	--usages build/noad.jsonl --usages data/usages-en.csv \
	--exclude $(DATA)/semeval-en/gold_dwug3.tsv --exclude build/headline-words.txt
heads: install
	mkdir -p build
	gzip -dc $(DATA)/noad/usages.jsonl.gz > build/noad-all.jsonl
	grep -v '"overlap"' build/noad-all.jsonl > build/noad.jsonl
	$(BIN)/python -c 'import json, sys; print(*json.load(sys.stdin), sep="\n")' \
		< $(DATA)/nyt-headlines/labels.json > build/headline-words.txt
	$(TRAIN_HEAD) -o $(HEADS)/all-mpnet-base-v2.safetensors
	$(TRAIN_HEAD) -o $(HEADS)/paraphrase-multilingual-mpnet-base-v2.safetensors --usages data/usages-multilingual.csv \
		--model sentence-transformers/paraphrase-multilingual-mpnet-base-v2
