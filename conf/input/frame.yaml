# The model receives one face crop.
name: frame
frames: 1
stride: 1
extras: []  # or [landmarks]
