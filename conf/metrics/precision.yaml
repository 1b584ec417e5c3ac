name: precision
_target_: torchmetrics.classification.Precision
average: macro  # over the classes of task=attribution
