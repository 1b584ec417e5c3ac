# cross_dataset for a CPU: each method on a small backbone, which its row names, with half of the batch.
defaults: [config, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: plain_resnet18,ffd_resnet18,sbi_efficientnet_b0,spsl_resnet18,gend_dinov2_small,effort_dinov2_small,lora_dinov2_small
sweep:
  name: cross_dataset_cpu
  title: Methods across datasets, on small backbones
  columns: {}
  by_dataset: true
  row: ???
  rows:
    plain_resnet18: {set: [+method=xception, backbone=resnet18, train.lr=1e-3, detector.real=8, detector.fake=8]}
    ffd_resnet18: {set: [+method=ffd, backbone=resnet18]}
    sbi_efficientnet_b0: {set: [+method=sbi, backbone=efficientnet_b0, train.lr=5e-3, backbone.bn_momentum=0.1, detector.real=8, detector.fake=8]}
    spsl_resnet18: {set: [+method=spsl, backbone=resnet18, train.lr=1e-3, detector.real=8, detector.fake=8]}
    gend_dinov2_small: {set: [+method=gend, backbone=dinov2_small_whole, train.lr=2e-3, detector.real=8, detector.fake=8]}
    effort_dinov2_small: {set: [+method=effort, backbone=dinov2_small_whole, train.lr=2e-3, detector.real=8, detector.fake=8]}
    lora_dinov2_small: {set: [+method=lora, backbone=dinov2_small_whole, train.lr=5e-4, detector.real=8, detector.fake=8]}
  row_titles:
    plain_resnet18: Plain classifier
    ffd_resnet18: FFD
    sbi_efficientnet_b0: SBI
    spsl_resnet18: SPSL
    gend_dinov2_small: GenD
    effort_dinov2_small: Effort
    lora_dinov2_small: LoRA
