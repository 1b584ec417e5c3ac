# Compares two clip models with a single-frame model on the same backbone. docs/results.md has the command.
defaults:
  - config
  - override backbone: resnet18
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: frame_resnet18,temporal_resnet18,tall_resnet18
sweep:
  name: time
  title: Clips against frames
  columns: {AUC by video: video_auc}
  row: ???
  rows:  # each row processes 32 frames per step
    frame_resnet18: {set: [attention=none, augment=flip, train.lr=3e-4, detector.real=16, detector.fake=16, detector.new_layer_lr=1]}
    temporal_resnet18: {set: [+method=temporal, augment=flip, input.frames=4, detector.real=4, detector.fake=4]}
    tall_resnet18:
      set: [+method=tall, backbone=resnet18, backbone.windows=null, backbone.drop_path=null, input.stride=2, train.lr=3e-4, detector.real=4, detector.fake=4, detector.new_layer_lr=1]
  row_titles:
    frame_resnet18: Single frame
    temporal_resnet18: Temporal transformer
    tall_resnet18: TALL
