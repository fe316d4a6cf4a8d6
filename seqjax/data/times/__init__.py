"""From a table's columns to times, and from those to a clock."""
