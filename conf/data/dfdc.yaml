_target_: forgery.data.readers.dfdc.read
root: ???
