"""Read-only computation over a store or a corpus."""
