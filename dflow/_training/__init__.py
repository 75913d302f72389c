"""The training loop: its batches, validation, early stopping and checkpoints."""
