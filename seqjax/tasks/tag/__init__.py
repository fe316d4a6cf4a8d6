"""A label for every token: parts of speech and named entities."""
