"""Lightning callbacks that every training run uses."""
