task:
  name: vfrn
  family: generator
  guidance: pncc
  norm: psn
  coarse_to_fine: true
  coarse_share: 0.6
stage: train
seed: 0
checkpoint: null
resume: null
data:
  _target_: forgery.data.readers.sample.read
  people: 12
  frames: 4
  seed: 0
  suggests:
    xception_weights: random
more: {}
frames: 32
split:
  seed: 0
  val: 0.1
  test: 0.2
landmarks:
  name: tddfa
  some_blends: 0.2
crop:
  size: 32
  margin: 1.35
backbone:
  name: xception
  model: legacy_xception
  weights: random
  size: 299
  quick_lr: 0.0005
  freeze: null
  tune: all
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
attention:
  name: regression
  supervision: supervised
placement:
  name: middle
  module: null
supervision:
  name: supervised
  weight: 1.0
  loss: balanced
detector:
  real: 6
  fake: 10
  fakes_from: null
  new_layer_lr: 10.0
  augment: flip
  score: softmax
  false_alarm_rate: 0.05
  robustness: false
self_blend:
  share: 0.0
  splices: 0.0
  parts: 0.4
generator:
  width: 4
  batch: 2
  warp: true
  face_model: embedded
  perceptual_weights: pretrained
  perceptual_layers: 0
trials:
  pairs: 100
  fid: inception
  csim: sface
budget:
  name: quick
  steps:
    detector: 160
    vfrn: 500
    abm: 200
    blender: 150
  detector:
    size: 112
    margin: 1.2
    val_every: 40
    lr: 0.0005
    decay: cosine
    weight_decay: 0
    new_layer_lr: 10
    map_loss: balanced
  generator:
    size: 96
    margin: 1.35
    val_every: 100
    lr: 0.001
    decay: cosine
    weight_decay: 0
    width: 16
    batch: 4
    perceptual_layers: 2
    warp: true
train:
  steps: 4
  val_every: 2
  lr: 0.001
  decay: cosine
  weight_decay: 0.0
  workers: auto
  eval_batch: 16
strategy:
  name: auto
  accelerator: auto
  devices: 1
  nodes: 1
  precision: auto
  compile: false
logger:
  mode: disabled
  project: forgery
  entity: null
  images: true
sweep: null
