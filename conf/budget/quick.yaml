# Minutes on a CPU.
# Its values are in detector/quick.yaml and generator/quick.yaml.
name: quick
