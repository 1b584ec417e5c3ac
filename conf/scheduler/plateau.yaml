# Monitors the validation loss. `patience` is a number of validations.
name: plateau
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
factor: 0.3
patience: 2
