# @package _global_
# The recipe for the shipped detector, from the hub's backbone, on one GPU. docs/model_card.md has the commands.
# Set data.root=TRAINING/ciplab, where TRAINING is the output of scripts/shipped/training_set.py.
defaults:
  - general
  - /data@more.ffhq: folder
  - /data@more.generated: folder
  - /data@more.celeba: folder
  - /data@more.fairface: folder
  - /data@more.congress: folder
  - /data@more.pixabay: folder
  - override /data: folder
  - _self_

more:
  ffhq: {root: "${data.root}/../ffhq", whole: [stylegan2]}
  generated:
    root: ${data.root}/../generated
    whole: [dalle3, flux1_dev, gpt_image_codex, grok2, imagen4, midjourney, sd15, sd3, sdxl, sdxl_turbo, sfhq, stylegan2]
  celeba: {root: "${data.root}/../celeba"}
  fairface: {root: "${data.root}/../fairface"}
  congress: {root: "${data.root}/../congress"}
  pixabay: {root: "${data.root}/../pixabay"}
backbone:
  rank: 8
crop:
  size: 208
pseudo_fakes:
  vae_reconstructions: {weight: 2.5, _target_: forgery.data.pseudo_fakes.regenerated.VaeReconstructions}
detector:
  real: 18
  fake: 30
  false_alarm_rate: 0.02
train:
  lr: 4e-4
  steps: 6000
  val_every: 1500
  eval_batch: 64
