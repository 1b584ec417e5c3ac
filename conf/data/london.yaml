_target_: forgery.data.readers.london.read
root: ???
