# Twice as long as fast for the detector, and under an hour for the generators on one core with bf16.
# Its values are in detector/long.yaml and generator/long.yaml.
name: long
