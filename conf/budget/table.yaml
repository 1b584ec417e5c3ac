# The detection paper's sweeps: enough for Xception to learn a map on the sample, from a random start.
# Its values are in detector/table.yaml and generator/table.yaml.
name: table
