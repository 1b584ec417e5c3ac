"""Checkpoint metadata and its migrations. This package does not import Lightning."""
