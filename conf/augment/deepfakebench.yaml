# DeepfakeBench's augmentation: rotation, blur, colour and JPEG, each with probability 0.5. The published methods share it.
name: deepfakebench
_target_: albumentations.Compose
transforms:
  - _target_: albumentations.HorizontalFlip
  - {_target_: albumentations.Rotate, limit: [-10, 10], border_mode: 4, p: 0.5}
  - {_target_: albumentations.GaussianBlur, blur_limit: [3, 7], sigma_limit: [0.8, 1.4], p: 0.5}
  - _target_: albumentations.OneOf
    p: 0.5
    transforms:
      - {_target_: albumentations.RandomBrightnessContrast, brightness_limit: 0.1, contrast_limit: 0.1}
      - {_target_: albumentations.FancyPCA}
      - {_target_: albumentations.HueSaturationValue}
  - {_target_: albumentations.ImageCompression, quality_range: [40, 100], p: 0.5}
