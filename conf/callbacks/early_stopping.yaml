name: early_stopping
_target_: pytorch_lightning.callbacks.EarlyStopping
monitor: ${train.monitor}
mode: ${train.monitor_mode}
patience: 3  # validations
