name: sgd
_target_: torch.optim.SGD
lr: ${train.lr}
weight_decay: ${train.weight_decay}
momentum: 0.9
