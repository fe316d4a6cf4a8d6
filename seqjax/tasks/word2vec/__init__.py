"""Learning word vectors from raw text."""
