"""What the fields of a simulation are, apart from any file or network."""
