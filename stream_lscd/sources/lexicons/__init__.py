"""WordNet, dictionaries, annotated examples and word lists."""
