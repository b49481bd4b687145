"""Training of sense heads, probes, sentence encoders and substitute models."""
