"""Training samples drawn from fields and pictures."""
