name: regression
_target_: forgery.detection.heads.RegressionHead
