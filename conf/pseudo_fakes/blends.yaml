# Self-blends and splices.
name: blends
_target_: forgery.data.pseudo_fakes.blends.Blends
parts: ${self_blend.parts}
splices: ${self_blend.splices}
