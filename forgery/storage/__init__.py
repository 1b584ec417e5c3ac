"""Atomic file writes, locks, hashes and CSV tables."""
