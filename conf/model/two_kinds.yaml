# An output for edited faces, which the map gates, and one for wholly generated faces.
name: two_kinds
_target_: forgery.detection.methods.two_kinds.TwoKinds
backbone: ${backbone}
size: ${crop.size}
attention: ${attention}
blocks: 8  # the number of final blocks that feed the output for generated faces
