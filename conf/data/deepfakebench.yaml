_target_: forgery.data.readers.deepfakebench.read
root: ???
subset: null  # FaceForensics++ or Celeb-DF-v2, if root contains both
compression: null
methods: null
splits: official  # or seeded
