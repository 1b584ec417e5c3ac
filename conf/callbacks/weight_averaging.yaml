# Validation, the test and the best checkpoint use the averaged weights.
name: weight_averaging
_target_: pytorch_lightning.callbacks.EMAWeightAveraging
decay: 0.98
