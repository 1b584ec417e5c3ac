_target_: forgery.data.readers.voxceleb.read
root: ???
