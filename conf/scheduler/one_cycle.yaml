name: one_cycle
_target_: torch.optim.lr_scheduler.OneCycleLR
max_lr: ${train.lr}
