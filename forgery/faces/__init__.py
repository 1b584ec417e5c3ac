"""Face detection, landmarks and cropping; fitting and rendering of the morphable model."""
