name: tall
_target_: forgery.detection.methods.tall.Tall
backbone: ${backbone}
size: ${crop.size}
frames: ${input.frames}
