# For the rows with forged data: ARGS="+data@more.forged=folder more.forged.root=DIR", a directory from `forgery forge`.
defaults:
  - config
  - experiment: general
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: self_blends,with_splices,video_like,forged,blends_and_forged,own_fakes,everything
train:
  steps: 120
  val_every: 120  # the rows validate on different fakes, so validation must not select their checkpoints
sweep:
  name: generalisation
  title: What a detector learns from each source of fakes
  columns: {}
  by_kind: true
  row: ???
  rows:
    self_blends: {set: [pseudo_fakes=blends, self_blend.share=1, self_blend.splices=0]}
    with_splices: {set: [pseudo_fakes=blends, self_blend.share=1]}
    video_like: {set: [pseudo_fakes=video, self_blend.share=1]}
    forged: {set: [self_blend.share=0, "detector.fakes_from=[forged]"], needs: more.forged}
    blends_and_forged: {set: [self_blend.share=0.7, "detector.fakes_from=[forged]"], needs: more.forged}
    own_fakes: {set: [self_blend.share=0, "detector.fakes_from=[data]"]}
    everything: {set: []}
  remark: Every row has the same reals and the same test set. The rows with forged data need more.forged.
  row_titles:
    self_blends: Self-blends
    with_splices: Self-blends and splices
    video_like: Video-like pseudo-fakes
    forged: Forged data
    blends_and_forged: Self-blends and forged data
    own_fakes: The dataset's fakes
    everything: All sources
