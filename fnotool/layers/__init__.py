"""Building blocks of the models. Each can be used by itself."""
