tensorboard:
  name: tensorboard
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  version: 0  # so that a resumed run continues its curves
  default_hp_metric: false
