name: f1
_target_: torchmetrics.classification.F1Score
average: macro  # over the classes of task=attribution
