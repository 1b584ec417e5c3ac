"""Pseudo-fakes: forgeries with exact masks, generated from real faces during training."""
