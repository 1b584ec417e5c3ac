name: temporal
_target_: forgery.detection.methods.temporal.Temporal
backbone: ${backbone}
size: ${crop.size}
frames: ${input.frames}
width: 128
layers: 2
