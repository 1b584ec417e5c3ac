"""Calibration and few-shot adaptation of a trained detector."""
