"""Inference on images and videos: face cropping, scoring, verdicts and output files."""
