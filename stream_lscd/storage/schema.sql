-- state/README.md describes this format.
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE head (id INTEGER PRIMARY KEY, data BLOB);

-- INGESTION
CREATE TABLE sources (name TEXT UNIQUE, position TEXT);
CREATE TABLE documents (id INTEGER PRIMARY KEY, arrived REAL, source TEXT, data BLOB);
-- The fingerprint of every record that has been read.
CREATE TABLE records (fingerprint INTEGER PRIMARY KEY);
CREATE TABLE rejects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT, source TEXT, line, hash INTEGER, cause TEXT, record TEXT, fingerprint INTEGER,
    UNIQUE (source, hash, line)
);
CREATE INDEX rejects_by_kind ON rejects (kind);
CREATE TABLE days (
    day INTEGER PRIMARY KEY, n_documents INTEGER, latest REAL, source TEXT, line
);
CREATE TABLE periods (
    rank TEXT PRIMARY KEY, name TEXT UNIQUE, start INTEGER, end INTEGER,
    state TEXT, n_documents INTEGER, n_tokens INTEGER, closed_at TEXT
) WITHOUT ROWID;
CREATE INDEX periods_by_state ON periods (state, rank);
-- Totals by period and date. n_used counts the documents that have a usage.
CREATE TABLE volumes (
    period TEXT, first_day INTEGER, last_day INTEGER, n_documents INTEGER, n_used INTEGER, n_tokens INTEGER,
    PRIMARY KEY (period, first_day, last_day)
) WITHOUT ROWID;
CREATE TABLE words (
    word TEXT PRIMARY KEY, since TEXT, is_retired INTEGER DEFAULT 0, revision INTEGER DEFAULT 1
) WITHOUT ROWID;
-- The periods in which a word is not scored, because their documents were unavailable to its backfill.
CREATE TABLE gaps (period TEXT, word TEXT, PRIMARY KEY (period, word)) WITHOUT ROWID;
CREATE TABLE usages (
    period TEXT, word TEXT, key INTEGER,
    time TEXT, document TEXT, source TEXT, text TEXT, start INTEGER, end INTEGER, fields TEXT,
    UNIQUE (period, word, key)
);

-- PERIOD PROCESSING
-- Chunks of a sample's vectors. `first` is the offset of a chunk in key order.
CREATE TABLE vectors (
    period TEXT, word TEXT, precision TEXT, first INTEGER, data BLOB, UNIQUE (period, word, precision, first)
);
CREATE INDEX vectors_by_word ON vectors (word);
-- The vectors that a rebuild copied, by usage key, until their period is published.
CREATE TABLE inherited (period TEXT, word TEXT, precision TEXT, key INTEGER, data BLOB, UNIQUE (period, word, precision, key));
-- Pending backfills: closed periods in which a word has no score row yet.
CREATE TABLE owed (period TEXT, word TEXT, PRIMARY KEY (period, word)) WITHOUT ROWID;
-- Staged updates: a word's next WordState ('memory') and its result ('outcome'), until they are published.
CREATE TABLE work (word TEXT, name TEXT, data BLOB, UNIQUE (word, name));
-- Each word's WordState.
CREATE TABLE memories (word TEXT UNIQUE, data BLOB);
-- The inference cache: model results of unpublished periods, by a hash of their inputs.
CREATE TABLE rehearsed (period TEXT, word TEXT, key INTEGER, data BLOB, UNIQUE (period, word, key));
CREATE TABLE previews (period TEXT, word TEXT, n INTEGER, row TEXT, UNIQUE (period, word));

-- EXPLANATIONS
CREATE TABLE dictionary (word TEXT UNIQUE, data BLOB);
CREATE TABLE substitutes (
    word TEXT, period TEXT, model TEXT, revision TEXT, n_usages INTEGER, data BLOB, UNIQUE (word, period)
);
CREATE TABLE probes (word TEXT UNIQUE, data BLOB);

-- PUBLISHED RESULTS
CREATE TABLE scores (
    seq INTEGER PRIMARY KEY, word TEXT, period TEXT, row TEXT,
    change REAL AS (json_extract(row, '$.change')) STORED, alert INTEGER AS (json_extract(row, '$.alert')) STORED,
    UNIQUE (word, period)
);
CREATE INDEX scores_by_period ON scores (period);
CREATE INDEX scores_by_word ON scores (word, seq, change, alert);
CREATE INDEX alerts ON scores (seq) WHERE alert;
CREATE TABLE events (seq INTEGER PRIMARY KEY, word TEXT, period TEXT, row TEXT);
CREATE INDEX events_by_word ON events (word);
CREATE INDEX events_by_period ON events (period);
-- The cluster labels of each sample. `precision` is NULL once its vectors are deleted.
CREATE TABLE samples (
    word TEXT, period TEXT, precision TEXT, counts TEXT, labels BLOB, UNIQUE (word, period)
);
CREATE TABLE clusters (
    word TEXT, cluster INTEGER, merged_into INTEGER, sense INTEGER, PRIMARY KEY (word, cluster)
) WITHOUT ROWID;
CREATE TABLE senses (
    word TEXT, sense INTEGER, merged_into INTEGER, is_dormant INTEGER, description TEXT, UNIQUE (word, sense)
);
