name: wandb
_target_: pytorch_lightning.loggers.WandbLogger
mode: offline  # `forgery upload RUN` uploads it
project: forgery
entity: null
images: true  # false omits face images and file names
