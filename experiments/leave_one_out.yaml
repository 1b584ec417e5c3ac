# ARGS="data.root=FFPP +method=NAME"
defaults:
  - config
  - override data: ffpp
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: without_Deepfakes,without_Face2Face,without_FaceSwap,without_NeuralTextures
sweep:
  name: leave_one_out
  title: Each FaceForensics++ method held out in turn
  columns: {}
  by_kind: true
  row: ???
  rows:
    without_Deepfakes: {set: ["detector.fakes_from=[Face2Face,FaceSwap,NeuralTextures]"], held_out: Deepfakes}
    without_Face2Face: {set: ["detector.fakes_from=[Deepfakes,FaceSwap,NeuralTextures]"], held_out: Face2Face}
    without_FaceSwap: {set: ["detector.fakes_from=[Deepfakes,Face2Face,NeuralTextures]"], held_out: FaceSwap}
    without_NeuralTextures: {set: ["detector.fakes_from=[Deepfakes,Face2Face,FaceSwap]"], held_out: NeuralTextures}
