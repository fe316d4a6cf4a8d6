"""Classifying texts, by sentiment or by any other label."""
