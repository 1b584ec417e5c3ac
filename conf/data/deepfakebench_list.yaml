_target_: forgery.data.readers.deepfakebench_list.read
root: ???
base_root: ???  # the parent directory of the listed datasets
compression: c23
extracted_frames: ${frames}  # frames sampled from each frame directory; null reads all
