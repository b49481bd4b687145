"""Finding the words of a corpus whose meaning changed. `ranking.discover_words` runs the stages in order."""
