task:
  name: vfrn
  guidance: pncc
  norm: psn
  coarse_to_fine: true
  coarse_share: 0.6
stage: train
seed: 0
checkpoint: null
init_from: null
resume: null
trust: []
data:
  _target_: forgery.data.readers.sample.read
  people: 12
  frames: 4
  seed: 0
more: {}
test: {}
frames: 32
protocol: forgery
split:
  seed: 0
  val: 0.1
  test: 0.2
landmarks:
  name: mediapipe
  some_blends: 0.2
input:
  name: frame
  frames: 1
  stride: 1
  extras: []
crop:
  size: 32
  margin: 1.35
  align: false
  template: null
model:
  name: attention
  _target_: forgery.detection.network.Network
  backbone:
    name: xception
    model: legacy_xception
    weights: random
    size: 299
    freeze: null
    tune: all
    rank: 4
    adapt_mlp: false
    depth: null
    readout: 0
    dropout: null
    drop_path: null
    bn_momentum: null
    windows: null
    scaled_to_one: false
    points:
      middle: block7
      block1: block4
      block2: block5
      block3: block6
      block4: block7
      block5: block8
      block6: block9
      block7: block10
      block8: block11
      early: block4
      late: block11
  size: 32
  attention:
    name: regression
    _target_: forgery.detection.heads.RegressionHead
  placement:
    name: middle
  normalise_tokens: true
backbone:
  name: xception
  model: legacy_xception
  weights: random
  size: 299
  freeze: null
  tune: all
  rank: 4
  adapt_mlp: false
  depth: null
  readout: 0
  points:
    middle: block7
    block1: block4
    block2: block5
    block3: block6
    block4: block7
    block5: block8
    block6: block9
    block7: block10
    block8: block11
    early: block4
    late: block11
  dropout: null
  drop_path: null
  bn_momentum: null
  windows: null
  scaled_to_one: false
attention:
  name: regression
  _target_: forgery.detection.heads.RegressionHead
placement:
  name: middle
  module: null
supervision:
  name: auto
  weight: 1.0
map_loss:
  name: paper
  _target_: forgery.detection.losses.PaperLoss
  peak: 0.75
  warm_up: 300
augment:
  name: flip
  _target_: albumentations.Compose
  transforms:
  - _target_: albumentations.HorizontalFlip
pseudo_fakes:
  name: blends
  _target_: forgery.data.pseudo_fakes.blends.Blends
  parts: 0.4
  splices: 0
detector:
  real: 6
  fake: 10
  fakes_from: null
  balance: 0.0
  new_layer_lr: 10.0
  score: softmax
  false_alarm_rate: 0.05
  miss_rate: 0.1
  verdict_files: 1000
  robustness: false
self_blend:
  share: 0.0
  paired: false
  splices: 0.0
  parts: 0.4
  flicker: 0.5
generator:
  width: 4
  batch: 2
  warp: true
  corrects_warp: true
  source_shape: true
  source_texture: true
  real_openings: true
  face_model: embedded
  perceptual_weights: pretrained
  perceptual_layers: 0
trials:
  pairs: 100
  fid: inception
  csim: mobilefacenet
budget:
  name: quick
  steps:
    vfrn: 500
    abm: 200
    blender: 150
train:
  steps: 4
  val_every: 2
  lr: 0.001
  weight_decay: 0.0
  betas:
  - 0.5
  - 0.999
  monitor: val/loss
  monitor_mode: min
  workers: auto
  eval_batch: 16
optimizer:
  name: adam
  _target_: torch.optim.Adam
  lr: 0.001
  weight_decay: 0
  betas:
  - 0.5
  - 0.999
  fused: true
scheduler:
  name: cosine
  _target_: forgery.training.schedulers.warmup_cosine
  warmup: 0.1
callbacks: {}
trainer: {}
strategy:
  name: cpu
  accelerator: cpu
  devices: 1
  nodes: 1
  precision: 32-true
  compile: auto
logger:
  name: none
  _target_: null
  mode: disabled
  project: forgery
  entity: null
  images: true
sweep: null
jobs: auto
changed_code: ask
