# Settings shared by the detection paper's sweeps. This file is not a sweep.
defaults:
  - config
  - override budget: table  # all three tables contain the paper's main model, so they share one budget
  - _self_

sweep:
  columns:
    AUC: auc
    EER: eer
    TDR at 0.01%: tdr_1e-4
    TDR at 0.1%: tdr_1e-3
    PBCA: maps.all.pbca
  paper_setting: DFFD (161,761 test faces), 75,000 to 150,000 steps, Xception and VGG16 pretrained on ImageNet
