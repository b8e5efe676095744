"""Pruned clusters, and the ensemble trained on each."""
