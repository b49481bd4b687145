"""The writer: the run loop, inference planning, publication, previews and rebuilds."""
