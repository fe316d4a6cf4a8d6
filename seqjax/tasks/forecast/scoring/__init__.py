"""Baselines, scores, intervals and what a run shows."""
