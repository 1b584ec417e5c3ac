defaults: [config, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: vfrn,abm,blender
sweep:
  name: generators
  title: The three generators
  columns:
    L1: l1
    Face L1: face_l1
    Skin colour error: skin_colour_error
  row: ???
  rows:
    vfrn: {set: [task=vfrn]}
    abm: {set: [task=abm]}
    blender: {set: [task=blender]}
  row_titles:
    vfrn: VFRN
    abm: ABM
    blender: Blender
