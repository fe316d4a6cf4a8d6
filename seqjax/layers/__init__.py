"""Flax NNX modules that tasks build their networks from."""
