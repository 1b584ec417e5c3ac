# A smoke test for sweeps.
# Its values are in detector/glance.yaml and generator/glance.yaml.
name: glance
