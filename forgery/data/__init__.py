"""The data pipeline: readers return listings, which are cropped, split and batched."""
