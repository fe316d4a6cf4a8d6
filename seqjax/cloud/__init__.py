"""Running a command on a Cloud TPU VM that already exists."""
