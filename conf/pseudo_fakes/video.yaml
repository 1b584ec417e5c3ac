# Sources that imitate video deepfakes and composites. Each is sampled in proportion to its weight.
name: video
swaps: {weight: 2.5, _target_: forgery.data.pseudo_fakes.swaps.Swaps}
sharp_swaps: {weight: 3, _target_: forgery.data.pseudo_fakes.swaps.SharpSwaps}
morphs: {weight: 2.5, _target_: forgery.data.pseudo_fakes.swaps.Morphs}
reconstructions: {weight: 1, _target_: forgery.data.pseudo_fakes.swaps.Reconstructions}
reenactments: {weight: 2, _target_: forgery.data.pseudo_fakes.swaps.Reenactments}
blends:
  weight: 2.5
  _target_: forgery.data.pseudo_fakes.blends.Blends
  parts: ${self_blend.parts}
  splices: ${self_blend.splices}
