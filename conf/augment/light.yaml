# Shift and colour. border_mode 1 repeats the edge.
name: light
_target_: albumentations.Compose
transforms:
  - _target_: albumentations.HorizontalFlip
  - {_target_: albumentations.Affine, scale: [0.92, 1.08], translate_percent: [-0.04, 0.04], border_mode: 1, p: 0.5}
  - {_target_: albumentations.RandomBrightnessContrast, brightness_limit: 0.15, contrast_limit: 0.15, p: 0.3}
  - {_target_: albumentations.RGBShift, r_shift_limit: 15, g_shift_limit: 15, b_shift_limit: 15, p: 0.3}
