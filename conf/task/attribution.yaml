# @package _global_
# A detector with one class for real faces and one for each fake type.
defaults:
  - detector
  - _self_

task:
  name: attribution
attribution:
  unknown: []  # fake types that are only tested on
  reject_rate: 0.05  # the fraction of the faces of known classes that is called unknown
detector:
  balance: 1
train:
  monitor: val/macro_f1
