"""What every other package uses: errors, files, settings, and loading users' code."""
