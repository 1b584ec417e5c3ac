# Repeats three batches, with the same augmentation. The training loss should fall to nearly 0.
defaults: [fast_dev_run, _self_]

name: overfit
steps: 100
val_every: 20
repeated_batches: 3
