_target_: forgery.data.readers.deeperforensics.read
root: ???
ffpp_root: ???  # FaceForensics++ at c23, whose originals are the reals
variants: [end_to_end]
splits: official  # or seeded
