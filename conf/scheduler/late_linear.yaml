name: late_linear
_target_: forgery.training.schedulers.late_linear
start: 0.75  # the fraction of steps before the decay starts
