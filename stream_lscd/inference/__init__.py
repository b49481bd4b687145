"""Typed inference requests, and the one scheduler that batches them for threads, CUDA and Ray."""
