name: theirs
_target_: outside_weights.Theirs
weights: ???
