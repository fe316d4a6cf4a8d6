"""From text to numbers: standardising, tokenising, vocabularies, n-grams and vector files."""
