name: cosine
_target_: forgery.training.schedulers.warmup_cosine
warmup: 0.1  # the fraction of steps with a rising learning rate
