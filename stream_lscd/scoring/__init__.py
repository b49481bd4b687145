"""Change scores, statistical tests and events, on plain arrays."""
