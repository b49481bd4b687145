"""Model specs, loading, tokenization and forward passes. No module here accesses a store."""
