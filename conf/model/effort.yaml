name: effort
_target_: forgery.detection.methods.effort.Effort
backbone: ${backbone}
size: ${crop.size}
rank: 1
orthogonality: 0  # the paper describes these two regularisers, and its released code trains without them
keep_norm: 0
