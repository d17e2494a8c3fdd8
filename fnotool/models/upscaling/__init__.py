"""The parts from which a DiffFNO is put together."""
