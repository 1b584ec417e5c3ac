# Extends `light` with JPEG, blur and rescaling. Interpolation 3 is INTER_AREA, and 2 is INTER_CUBIC.
name: strong
_target_: albumentations.Compose
transforms:
  - _target_: albumentations.HorizontalFlip
  - {_target_: albumentations.Affine, scale: [0.92, 1.08], translate_percent: [-0.04, 0.04], border_mode: 1, p: 0.5}
  - {_target_: albumentations.RandomBrightnessContrast, brightness_limit: 0.15, contrast_limit: 0.15, p: 0.3}
  - {_target_: albumentations.RGBShift, r_shift_limit: 15, g_shift_limit: 15, b_shift_limit: 15, p: 0.3}
  - _target_: albumentations.OneOf
    p: 0.2
    transforms:
      - {_target_: albumentations.Downscale, scale_range: [0.5, 0.9], interpolation_pair: {downscale: 3, upscale: 2}}
      - {_target_: albumentations.GaussianBlur, sigma_limit: [0.3, 1.2]}
  - {_target_: albumentations.ImageCompression, quality_range: [40, 100], p: 0.5}
