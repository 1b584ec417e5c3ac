"""Paired comparison of detectors on the faces that all of them scored."""
