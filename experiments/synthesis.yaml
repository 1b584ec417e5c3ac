defaults: [config, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: vfrn,abm,blender,swap,reenact
generator:
  warp: false  # the paper's architecture
sweep:
  name: synthesis
  title: Swapping and reenactment (generation paper, Tables I and II)
  columns:
    FID: fid
    CSIM: csim
    Pose error: pose_error
    Expression error: expression_error
    Eyelid error: eyelid_error
    Skin colour error: skin_colour_error
  row: ???
  rows:
    vfrn: {set: [task=vfrn], hidden: true}
    abm: {set: [task=abm], hidden: true}
    blender: {set: [task=blender], hidden: true}
    swap: {set: [task=swap]}
    reenact: {set: [task=reenact]}
  remark: The paper's user study cannot be reproduced, and its columns are left out. FID depends on the number of images and on the feature network. Eyes and inner mouth come from the target, which the paper does not do; generator.real_openings=false leaves them to VFRN.
  paper_setting: tested on CelebA; the budget is not published
  paper:
    swap: [36.77, 0.4468, null, null, null, null]
    reenact: [55.6, 0.5289, null, null, null, null]
  row_titles:
    swap: Swapping
    reenact: Reenactment
