csv:  # nested under its name, so that `logger=[wandb,csv]` keeps both
  name: csv
  _target_: pytorch_lightning.loggers.CSVLogger
