# The sources of `video`, plus three that imitate recent tools. They download Stable Diffusion's VAE (335 MB).
defaults: [video, _self_]

name: recent
one_shot_swaps: {weight: 5, _target_: forgery.data.pseudo_fakes.regenerated.OneShotSwaps, restored: 0.35, autoencoder: 0.3}
lip_syncs: {weight: 5, _target_: forgery.data.pseudo_fakes.regenerated.LipSyncs, autoencoder: 0.6}
talking_heads: {weight: 2.5, _target_: forgery.data.pseudo_fakes.regenerated.TalkingHeads, autoencoder: 0.8}
