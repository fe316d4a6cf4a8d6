"""Reading people's files: tables, numbers, times and named data sets."""
