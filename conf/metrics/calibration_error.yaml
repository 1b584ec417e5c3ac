name: calibration_error
_target_: torchmetrics.classification.CalibrationError
n_bins: 15
