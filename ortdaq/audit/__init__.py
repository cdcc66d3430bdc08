"""Recomputes a log's results from its raw samples and its weights."""
