name: flip
_target_: albumentations.Compose
transforms:
  - _target_: albumentations.HorizontalFlip
