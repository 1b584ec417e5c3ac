"""Evaluation of swaps and reenactments on unseen identities."""
