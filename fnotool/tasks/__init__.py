"""What the trainer knows of a problem: a loss and a score."""
