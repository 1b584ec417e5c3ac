_target_: forgery.data.readers.celebdfpp.read
root: ???
splits: official  # or seeded
