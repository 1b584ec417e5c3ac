name: none
_target_: null
