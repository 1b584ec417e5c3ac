_target_: forgery.data.readers.sample.read
people: 120
frames: 4
seed: 0
