"""Hydra sweeps: job scheduling, change detection, reports and uploads."""
