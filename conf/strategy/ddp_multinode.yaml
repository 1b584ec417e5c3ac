# Every GPU of several machines, started by SLURM or torchrun.
defaults: [ddp, _self_]

name: ddp_multinode
nodes: 2
