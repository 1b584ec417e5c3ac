defaults: [wandb, _self_]

name: none
_target_: null
mode: disabled
