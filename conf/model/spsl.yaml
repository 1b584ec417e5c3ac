name: spsl
_target_: forgery.detection.methods.spsl.Spsl
backbone: ${backbone}
size: ${crop.size}
