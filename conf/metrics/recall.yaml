name: recall
_target_: torchmetrics.classification.Recall
average: macro  # over the classes of task=attribution
