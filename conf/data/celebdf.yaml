_target_: forgery.data.readers.celebdf.read
root: ???
splits: official  # or seeded
