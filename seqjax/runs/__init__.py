"""Starting, resuming and opening runs, in a local folder or in a bucket."""
