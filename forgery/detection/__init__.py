"""The attention-map detector."""
