# Degradations typical of video: low light, low resolution, compression and greyscale.
name: video
_target_: albumentations.Compose
transforms:
  - _target_: albumentations.HorizontalFlip
  - {_target_: albumentations.Affine, scale: [0.92, 1.08], translate_percent: [-0.03, 0.03], rotate: [-6, 6], interpolation: 2, border_mode: 1, p: 0.7}
  - {_target_: albumentations.RandomGamma, gamma_limit: [80, 140], p: 0.5}
  - {_target_: albumentations.MultiplicativeNoise, multiplier: [0.45, 1.05], p: 0.45}
  - {_target_: albumentations.RGBShift, r_shift_limit: [-8, 8], g_shift_limit: [-8, 8], b_shift_limit: [-8, 8], p: 0.3}
  - {_target_: albumentations.ToGray, p: 0.12}
  - {_target_: albumentations.MotionBlur, blur_limit: [3, 7], p: 0.08}
  - {_target_: forgery.data.augment.Recompress, sides: [64, 160], p: 0.8}
