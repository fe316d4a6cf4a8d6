"""The command line: absl flags in, frozen configs out."""
