_target_: forgery.data.readers.csv.read
root: ???  # the CSV file
base_root: null  # the directory that its paths are relative to; null is the directory of the CSV file
