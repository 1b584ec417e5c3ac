# Each method on its published backbone, for a GPU. cross_dataset_cpu has small ones.
# ARGS="data=ffpp data.root=DIR +data@test.celebdf=celebdf test.celebdf.root=DIR", and as many more test sets.
defaults: [config, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: xception,ffd,sbi,spsl,gend,effort,lora
sweep:
  name: cross_dataset
  title: Methods across datasets
  columns: {}
  by_dataset: true
  row: ???
  rows:
    xception: {set: [+method=xception]}
    ffd: {set: [+method=ffd]}
    sbi: {set: [+method=sbi]}
    spsl: {set: [+method=spsl]}
    gend: {set: [+method=gend]}
    effort: {set: [+method=effort]}
    lora: {set: [+method=lora]}
  row_titles:
    xception: Xception
    ffd: FFD
    sbi: SBI
    spsl: SPSL
    gend: GenD
    effort: Effort
    lora: LoRA
