"""Training code shared by all networks: step counting, distributed evaluation and checkpointing."""
