"""From source records to stored usages and sealed periods. No model is loaded."""

# Ingestion allocates millions of short-lived, acyclic objects. At the default threshold, garbage
# collection takes a sixth of its time.
GC_THRESHOLD = 100_000
