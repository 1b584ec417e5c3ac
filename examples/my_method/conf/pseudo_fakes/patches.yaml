name: patches
patches: {weight: 2, _target_: my_method.BorrowedPatch, radius: 0.15}
blends: {weight: 1, _target_: forgery.data.pseudo_fakes.blends.Blends}
