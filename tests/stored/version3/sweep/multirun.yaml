hydra:
  run:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: /tmp/stored/version3/sweep
    subdir: .jobs/${hydra.job.num}
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params:
      placement: block1,block2,block3,block4,block5,block6,block7,block8
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks:
    sweep_lock:
      _target_: forgery.runs.sweep.SweepLock
  output_subdir: null
  overrides:
    hydra:
    - hydra.sweep.dir='/tmp/stored/version3/sweep'
    task:
    - jobs=1
    - budget=quick
    - data.people=12
    - crop.size=32
    - train.steps=4
    - train.val_every=2
    - logger=none
    - strategy=cpu
    - strategy.precision=32-true
    - backbone=timm
    - backbone.model=test_vit
    - backbone.weights='random'
    - backbone.tune=norms
    - backbone.depth=1
    - backbone.readout=1
    - placement=middle
    - +placement.module=blocks.0
    - map_loss=balanced
  job:
    name: run
    chdir: false
    override_dirname: +placement.module=blocks.0,backbone.depth=1,backbone.model=test_vit,backbone.readout=1,backbone.tune=norms,backbone.weights='random',backbone=timm,budget=quick,crop.size=32,data.people=12,jobs=1,logger=none,map_loss=balanced,placement=middle,strategy.precision=32-true,strategy=cpu,train.steps=4,train.val_every=2
    id: ???
    num: ???
    config_name: placement
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: /tmp/stored
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /tmp/old/conf
      schema: file
      provider: main
    - path: /tmp/old/experiments
      schema: file
      provider: forgery
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      logger: none
      strategy: cpu
      budget: quick
      task: detector
      budget/detector@_global_: quick
      callbacks: null
      scheduler: cosine
      optimizer: adam
      pseudo_fakes: blends
      augment: flip
      map_loss: balanced
      supervision: auto
      placement: middle
      attention: regression
      backbone: timm
      model: attention
      input: frame
      landmarks: tddfa
      data: sample
      when/data_and_backbone: sample_timm
      when/data: sample
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
stage: train
seed: 0
checkpoint: null
init_from: null
resume: null
trust: []
more: {}
test: {}
frames: 32
protocol: forgery
split:
  seed: 0
  val: 0.1
  test: 0.2
crop:
  align: false
  template: null
  size: 32
  margin: 1.2
train:
  weight_decay: 0
  workers: auto
  eval_batch: 16
  lr: 0.0005
  steps: 4
  betas:
  - 0.9
  - 0.999
  monitor: val/auc
  monitor_mode: max
  val_every: 2
trainer: {}
callbacks: {}
detector:
  real: 6
  fake: 10
  fakes_from: null
  balance: 0
  new_layer_lr: 10
  score: softmax
  false_alarm_rate: 0.05
  miss_rate: 0.1
  verdict_files: 1000
  robustness: false
self_blend:
  share: 0
  paired: false
  splices: 0
  parts: 0.4
  flicker: 0.5
generator:
  width: 16
  batch: 4
  perceptual_layers: 2
  warp: true
  corrects_warp: ${.warp}
  source_shape: ${.warp}
  source_texture: ${.warp}
  real_openings: true
  face_model: embedded
  perceptual_weights: pretrained
trials:
  pairs: 100
  fid: inception
  csim: mobilefacenet
sweep:
  columns:
    AUC: auc
    EER: eer
    TDR at 0.01%: tdr_1e-4
    TDR at 0.1%: tdr_1e-3
    PBCA: maps.all.pbca
  paper_setting: DFFD (161,761 test faces), 75,000 to 150,000 steps, Xception and
    VGG16 pretrained on ImageNet
  name: placement
  title: Placement of the attention layer (detection paper, Table 4)
  paper:
    block1:
    - 0.9982
    - 0.0169
    - 0.7146
    - 0.928
    - 0.833
    block2:
    - 0.9984
    - 0.0172
    - 0.6795
    - 0.9014
    - 0.8741
    block3:
    - 0.995
    - 0.0282
    - 0.4906
    - 0.725
    - 0.8814
    block4:
    - 0.9964
    - 0.0223
    - 0.8383
    - 0.9078
    - 0.8844
    block5:
    - 0.9949
    - 0.0262
    - 0.827
    - 0.8903
    - 0.884
    block6:
    - 0.9972
    - 0.0228
    - 0.6308
    - 0.8602
    - 0.8741
    block7:
    - 0.9978
    - 0.0179
    - 0.2851
    - 0.8898
    - 0.8839
    block8:
    - 0.9862
    - 0.0442
    - 0.7424
    - 0.7995
    - 0.8896
jobs: 1
changed_code: ask
data:
  _target_: forgery.data.readers.sample.read
  people: 12
  frames: 4
  seed: 0
landmarks:
  name: tddfa
  some_blends: 0.2
input:
  name: frame
  frames: 1
  stride: 1
  extras: []
model:
  name: attention
  _target_: forgery.detection.network.Network
  backbone: ${backbone}
  size: ${crop.size}
  attention: ${attention}
  placement: ${placement}
  normalise_tokens: true
backbone:
  name: ${.model}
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
attention:
  name: regression
  _target_: forgery.detection.heads.RegressionHead
placement:
  name: middle
  module: blocks.0
supervision:
  name: auto
  weight: 1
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
  parts: ${self_blend.parts}
  splices: ${self_blend.splices}
optimizer:
  name: adam
  _target_: torch.optim.Adam
  lr: ${train.lr}
  weight_decay: ${train.weight_decay}
  betas: ${train.betas}
  fused: true
scheduler:
  name: cosine
  _target_: forgery.training.schedulers.warmup_cosine
  warmup: 0.1
task:
  name: detector
budget:
  steps:
    detector: 160
  name: quick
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
