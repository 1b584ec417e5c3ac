_target_: forgery.data.readers.fakeavceleb.read
root: ???
