# Not from the paper: a loss for short runs and for fakes without masks.
name: balanced
_target_: forgery.detection.losses.BalancedLoss
l1_weight: 4
