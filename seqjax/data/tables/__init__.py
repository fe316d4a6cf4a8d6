"""From a file to a table, and back."""
