"""Bounded task execution on threads, processes or Ray actors."""
