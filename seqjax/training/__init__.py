"""The one training loop, with its optimizers, checkpoints, devices and run folder."""
