_target_: forgery.data.readers.wilddeepfake.read
root: ???
extracted_frames: ${frames}  # frames sampled from each frame directory; null reads all
