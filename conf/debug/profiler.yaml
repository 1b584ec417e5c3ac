# Prints the time spent in each of Lightning's hooks.
defaults: [fast_dev_run, _self_]

name: profiler
steps: 20
val_every: 20
profiler: simple  # or advanced, pytorch
