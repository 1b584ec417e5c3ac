name: gend
_target_: forgery.detection.methods.gend.GenD
backbone: ${backbone}
size: ${crop.size}
uniformity: 0.5
alignment: 0.1
