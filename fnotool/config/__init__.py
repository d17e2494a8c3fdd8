"""Presets, and the checking of settings."""
