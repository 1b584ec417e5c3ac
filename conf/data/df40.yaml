_target_: forgery.data.readers.df40.read
root: ???
reals_root: ???  # DeepfakeBench's crops of FaceForensics++ or Celeb-DF-v2
domain: ff  # or cdf
methods: null  # null reads all methods under root
extracted_frames: ${frames}  # frames sampled from each frame directory; null reads all
