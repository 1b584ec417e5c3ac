# docs/configuration.md explains every key. Later files in this list win over earlier ones.
defaults:
  - _self_
  - data: sample
  - landmarks: tddfa
  - input: frame
  - model: attention
  - backbone: xception
  - attention: regression
  - placement: middle
  - supervision: auto
  - map_loss: paper
  - augment: flip
  - pseudo_fakes: blends
  - optimizer: adam
  - scheduler: cosine
  - callbacks: null
  - task: detector
  - budget: quick
  - strategy: auto
  - logger: wandb
  - debug: null
  - optional when/data: ${data}
  - optional when/data_and_backbone: ${data}_${backbone}
  - optional when/budget_and_backbone: ${budget}_${backbone}
  - optional when/launcher: ${hydra/launcher}
  - optional when/sweeper: ${hydra/sweeper}
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

stage: train  # prepare, audit, train (which ends with a test) or test
seed: 0
checkpoint: null  # for stage=test
init_from: null  # a run to fine-tune; it provides the model, the crop config and the weights
resume: null
trust: []  # external modules that stored runs may import
more: {}  # further datasets: +data@more.NAME=celebdf more.NAME.root=DIR
test: {}  # datasets that are only tested on: +data@test.NAME=celebdf test.NAME.root=DIR

frames: 32  # frames per video; null samples one per second
protocol: forgery  # or deepfakebench: that benchmark's face selection, crops and video aggregation
split:
  seed: 0
  val: 0.1
  test: 0.2
  file: null  # the split.csv of another run, which replaces the three keys above and any official split

crop:  # the budget sets size and margin
  align: false  # rotate each face upright
  template: null  # or five [x, y] in the crop's pixels: the eyes, the tip of the nose and the corners of the mouth

train:  # the budget sets steps and val_every; lr comes from the backbone or the task, or from budget=paper
  epochs: null  # passes over the train split; it replaces steps
  weight_decay: 0
  workers: auto
  eval_batch: auto
trainer: {}  # any argument of Lightning's Trainer: +trainer.accumulate_grad_batches=4

callbacks: {}
metrics: {}  # further metrics: +metrics@metrics.f1=f1

detector:
  real: 6  # reals per batch, on each rank
  fake: 10
  fakes_from: null  # or a list of fake types and datasets (data, or a name under more)
  balance: 0  # 0 samples each source in proportion to its size, and 1 samples all sources equally often
  paired: false  # put the real that a dataset's fake was made from into its batch
  new_layer_lr: 10  # the learning-rate multiplier for layers that were not pretrained
  score: softmax  # or map: the mean of the map
  false_alarm_rate: 0.05
  miss_rate: 0.1  # the maximum fraction of fakes that are called real
  verdict_files: 1000  # the maximum number of files per test set that are also run through prediction
  robustness: false  # true, or your own levels: {jpeg_quality: [90, 50], blur_sigma: [1, 2]}
  breakdown: []  # columns of a data=csv file; the test metrics are also reported for each of their values

self_blend:
  share: 0  # the fraction of pseudo-fakes among the fakes of a batch
  paired: false  # synthesise pseudo-fakes from the reals of the same batch
  splices: 0  # pseudo_fakes=blends: the fraction that takes facial components from another face
  parts: 0.4  # the fraction of the other blends that covers one eye, the nose or the mouth
  flicker: 0.5  # input=clip: the fraction of pseudo-fakes whose forged region jitters between frames

generator:  # the budget changes the first three
  width: 16
  batch: 4
  perceptual_layers: 2
  warp: true  # warp the face and its surroundings with the mesh first; false is the paper's architecture
  corrects_warp: ${.warp}  # VFRN encodes the warped source and predicts a residual for it
  source_shape: ${.warp}  # a swap gives the target's face the source's shape
  source_texture: ${.warp}  # transfer the source's skin texture, not only its highest frequencies
  real_openings: true  # eyes and inner mouth come from the target; it needs landmarks=mediapipe
  face_model: embedded  # or an .npz file, or 3DDFA_V2's configs directory
  perceptual_weights: pretrained  # VGG16: pretrained, random or a file

trials:  # task=swap and task=reenact
  pairs: 100
  fid: inception  # or a timm model
  csim: mobilefacenet  # or sface, or an ONNX file

sweep: null
jobs: auto  # concurrent sweep jobs; auto fills the GPUs, or without any the cores
changed_code: ask  # what to do with sweep jobs that ran with other code: keep or redo

hydra:
  run:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: runs/sweep_${oc.env:FORGERY_SWEEP_ID,${now:%Y-%m-%d_%H-%M-%S}}  # forgery.run sets the ID under SLURM
    subdir: .jobs/${hydra.job.num}
  callbacks:
    sweep_lock: {_target_: forgery.sweeps.runner.SweepLock}
  output_subdir: null  # nothing is written before the run directory has been validated
  job:
    chdir: false
