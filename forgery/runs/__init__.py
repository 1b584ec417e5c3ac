"""The run directory and the migrations of its files."""
