# TALL's augmentation: the same square is masked in every frame, which forces the model to compare the frames.
name: tall
_target_: albumentations.Compose
transforms:
  - _target_: albumentations.HorizontalFlip
  - {_target_: albumentations.CoarseDropout, num_holes_range: [1, 1], hole_height_range: [16, 16], hole_width_range: [16, 16], fill: 128, p: 1}
