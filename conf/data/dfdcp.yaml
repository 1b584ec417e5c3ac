_target_: forgery.data.readers.dfdcp.read
root: ???
