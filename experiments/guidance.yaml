defaults: [config, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: parsing,segments,adain_norm,single_stage,pncc
generator:
  warp: false  # the warp would give every row access to the mesh, whatever its guidance
sweep:
  name: guidance
  title: Guidance, normalisation and coarse-to-fine (generation paper, Table III)
  columns:
    L1: l1
    Mask-L1: mask_l1
    CSIM, frontal: csim_of_frontal_pairs
    CSIM, 45°: csim_of_45_degree_pairs
  row: ???
  rows:
    parsing: {set: [task=vfrn, task.guidance=parsing]}
    segments: {set: [task=vfrn, task.guidance=segments]}
    adain_norm: {set: [task=vfrn, task.norm=adain]}
    single_stage: {set: [task=vfrn, task.coarse_to_fine=false]}
    pncc: {set: [task=vfrn]}
  remark: The paper's user study cannot be reproduced, and its columns are left out.
  paper_setting: VoxCeleb1; the budget is not published
  paper:
    parsing: [0.0462, 0.0810, null, null]
    segments: [0.0422, 0.0749, null, null]
    adain_norm: [0.0465, 0.0818, null, null]
    single_stage: [0.0364, 0.0640, null, null]
    pncc: [0.0348, 0.0612, null, null]
  row_titles:
    parsing: Parsing map
    segments: Segments
    adain_norm: AdaIN
    single_stage: Single stage
    pncc: PNCC
