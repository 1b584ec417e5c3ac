"""Composition and validation of the Hydra config."""
