task:
  name: detector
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
  name: tddfa
  some_blends: 0.2
input:
  name: frame
  frames: 1
  stride: 1
  extras: []
crop:
  size: 32
  margin: 1.2
  align: false
  template: null
model:
  name: attention
  _target_: forgery.detection.network.Network
  backbone:
    name: test_vit
    model: test_vit
    weights: random
    size: 224
    freeze: null
    tune: norms
    rank: 4
    adapt_mlp: false
    depth: 1
    readout: 1
    dropout: null
    drop_path: null
    bn_momentum: null
    windows: null
    scaled_to_one: false
    points:
      middle: null
  size: 32
  attention:
    name: regression
    _target_: forgery.detection.heads.RegressionHead
  placement:
    name: middle
    module: blocks.0
  normalise_tokens: true
backbone:
  name: test_vit
  model: test_vit
  weights: random
  size: 224
  freeze: null
  tune: norms
  rank: 4
  adapt_mlp: false
  depth: 1
  readout: 1
  points:
    middle: null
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
  module: blocks.0
supervision:
  name: auto
  weight: 1.0
map_loss:
  name: balanced
  _target_: forgery.detection.losses.BalancedLoss
  l1_weight: 4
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
  width: 16
  batch: 4
  warp: true
  corrects_warp: true
  source_shape: true
  source_texture: true
  real_openings: true
  face_model: embedded
  perceptual_weights: pretrained
  perceptual_layers: 2
trials:
  pairs: 100
  fid: inception
  csim: mobilefacenet
budget:
  name: quick
  steps:
    detector: 160
train:
  steps: 4
  val_every: 2
  lr: 0.0005
  weight_decay: 0.0
  betas:
  - 0.9
  - 0.999
  monitor: val/auc
  monitor_mode: max
  workers: auto
  eval_batch: 16
optimizer:
  name: adam
  _target_: torch.optim.Adam
  lr: 0.0005
  weight_decay: 0
  betas:
  - 0.9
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
sweep:
  name: placement sweep
  row: middle
jobs: 1
changed_code: ask
