# On two cores: about ten minutes for DINOv2-small, and about twenty for the three generators.
# Its values are in detector/fast.yaml and generator/fast.yaml.
name: fast
