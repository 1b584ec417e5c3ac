name: accuracy
_target_: torchmetrics.classification.Accuracy
