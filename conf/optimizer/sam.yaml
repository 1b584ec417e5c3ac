# Sharpness-aware minimisation. Each step takes two forward and backward passes.
name: sam
_target_: forgery.training.optimizers.Sam
lr: ${train.lr}
weight_decay: ${train.weight_decay}
momentum: 0.9
rho: 0.05
