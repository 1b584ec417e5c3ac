"""The pipeline of every job over many files or frames: ordered maps with bounded queues, and a queue per network."""
