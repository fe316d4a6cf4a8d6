"""From a table to windows."""
