# The detection paper's Tables 3 to 7, at a size that fits a CPU. scripts/small_dffd.py makes the data.
# ARGS="data.root=SMALL_DFFD/list.csv". On a GPU, add backbone=xception budget=paper, and the steps that you can afford.
defaults:
  - config
  - override data: csv
  - override backbone: resnet18
  - _self_

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      sweep.row: plain,regression_none,regression_weak,regression_supervised,pca_none,pca_weak,pca_supervised,early,late,custom_plain,custom_regression,custom_pca
train: {steps: 400, val_every: 200}
detector:
  verdict_files: 0
sweep:
  name: small_dffd
  title: The detection paper's findings, on a small DFFD
  columns:
    AUC: auc
    EER: eer
    PBCA: maps.all.pbca
    IINC: maps.all.iinc
    IoU of partial fakes: maps.partial.iou
    PBCA of partial fakes: maps.partial.pbca
    IoU of whole fakes: maps.complete.iou
  by_kind: true
  row: ???
  rows:
    plain: {set: [attention=none]}
    regression_none: {set: [supervision=none]}
    regression_weak: {set: [supervision=weak]}
    regression_supervised: {set: [], by_map: true}
    pca_none: {set: [attention=pca, supervision=none]}
    pca_weak: {set: [attention=pca, supervision=weak]}
    pca_supervised: {set: [attention=pca], by_map: true}
    early: {set: [placement=early]}
    late: {set: [placement=late]}
    custom_plain: {set: [backbone=custom, attention=none]}
    custom_regression: {set: [backbone=custom]}
    custom_pca: {set: [backbone=custom, attention=pca]}
  remark: The rows early and late are regression_supervised with its map one stage earlier and later.
  row_titles:
    plain: No map
    regression_none: Regression, unsupervised
    regression_weak: Regression, weakly supervised
    regression_supervised: Regression, supervised
    pca_none: PCA, unsupervised
    pca_weak: PCA, weakly supervised
    pca_supervised: PCA, supervised
    early: Regression, early
    late: Regression, late
    custom_plain: Custom, no map
    custom_regression: Custom, regression
    custom_pca: Custom, PCA
