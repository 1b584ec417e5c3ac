name: constant
_target_: null
