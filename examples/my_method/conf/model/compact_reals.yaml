defaults: [attention, _self_]

name: compact_reals
_target_: my_method.CompactReals
compactness: 0.1
