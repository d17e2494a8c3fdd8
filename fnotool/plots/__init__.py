"""Pictures of runs and of fields. matplotlib is slow to import, so each function loads it when called."""
