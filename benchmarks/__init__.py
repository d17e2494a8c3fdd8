"""Measurements behind the docs. They are not shipped."""
