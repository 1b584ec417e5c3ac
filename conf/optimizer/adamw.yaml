name: adamw
_target_: torch.optim.AdamW
lr: ${train.lr}
weight_decay: ${train.weight_decay}
betas: ${train.betas}
fused: true
