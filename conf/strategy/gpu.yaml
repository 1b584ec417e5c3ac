defaults: [auto, _self_]

name: gpu
accelerator: gpu
