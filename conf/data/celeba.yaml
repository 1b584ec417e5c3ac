_target_: forgery.data.readers.celeba.read
root: ???
splits: official  # or seeded
