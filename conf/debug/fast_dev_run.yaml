# Runs every stage of a job once, to find errors. Like the other debug options, it keeps no files.
name: fast_dev_run
steps: 2  # these two replace train.steps and train.val_every
val_every: 2
eval_batches: 2  # of 16 faces, from each of the val and test splits
repeated_batches: null  # train on only this many batches, again and again
profiler: null
