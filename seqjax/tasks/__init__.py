"""What a task provides, and the built-in tasks."""
