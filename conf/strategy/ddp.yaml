# Every GPU of this machine, or without any, two CPU processes.
defaults: [auto, _self_]

name: ddp
devices: auto
