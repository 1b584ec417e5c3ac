# The model receives several frames of one identity, cropped with a fixed window.
name: clip
frames: 8
stride: 2
extras: []  # or [landmarks]
