_target_: forgery.data.readers.folder.read
root: ???
whole: []  # the fake types that are fully synthetic
subfolders: auto  # types or people
person: null  # a regular expression that extracts the identity from the relative path
