"""Value types and settings that every layer shares. No I/O and no torch."""
