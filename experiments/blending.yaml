defaults: [config, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: vfrn,abm,abm_no_pncc,abm_no_gamma,paste,adain,histogram,poisson_mixed,poisson_mono,poisson_normal,csn_no_pncc,csn_no_gamma,csn
generator:
  warp: false  # the paper's architecture
sweep:
  name: blending
  title: Blending (generation paper, Table IV)
  columns:
    Skin colour error: skin_colour_error
    Organs to source: organ_distance_to_source
    Organs to target: organ_distance_to_target
    CSIM: csim
    FID: fid
  row: ???
  rows:
    vfrn: {set: [task=vfrn], hidden: true}
    abm: {set: [task=abm], hidden: true}
    abm_no_pncc: {set: [task=abm, task.gamma=colour], hidden: true}
    abm_no_gamma: {set: [task=abm, task.gamma=none], hidden: true}
    paste: {set: [task=swap, task.blend=paste]}
    adain: {set: [task=swap, task.blend=adain]}
    histogram: {set: [task=swap, task.blend=histogram]}
    poisson_mixed: {set: [task=swap, task.blend=poisson_mixed]}
    poisson_mono: {set: [task=swap, task.blend=poisson_mono]}
    poisson_normal: {set: [task=swap, task.blend=poisson_normal]}
    csn_no_pncc: {set: [task=swap, task.abm=abm_no_pncc]}
    csn_no_gamma: {set: [task=swap, task.abm=abm_no_gamma]}
    csn: {set: [task=swap]}
  remark: The paper's table is a user study, which cannot be reproduced. Objective metrics replace it. CSIM is of the finished swap, which keeps the target's eyes and inner mouth.
  row_titles:
    paste: Pasting
    adain: AdaIN
    histogram: Histogram matching
    poisson_mixed: Poisson, mixed
    poisson_mono: Poisson, monochrome
    poisson_normal: Poisson, normal
    csn_no_pncc: CSN without PNCC
    csn_no_gamma: CSN without gamma
    csn: CSN
