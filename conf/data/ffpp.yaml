_target_: forgery.data.readers.ffpp.read
root: ???
compression: null  # raw, c23 or c40; null selects the first of c23, raw, c40 that exists
methods: null  # such as [Deepfakes,Face2Face]; null trains on the four standard methods, and also tests on FaceShifter
splits: official  # or seeded
extracted_frames: ${frames}  # frames sampled from each frame directory; null reads all
