name: adam
_target_: torch.optim.Adam
lr: ${train.lr}
weight_decay: ${train.weight_decay}
betas: ${train.betas}
fused: true
