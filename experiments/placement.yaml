defaults: [detection_table, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      placement: block1,block2,block3,block4,block5,block6,block7,block8
sweep:
  name: placement
  title: Placement of the attention layer (detection paper, Table 4)
  paper:
    block1: [0.9982, 0.0169, 0.7146, 0.9280, 0.8330]
    block2: [0.9984, 0.0172, 0.6795, 0.9014, 0.8741]
    block3: [0.9950, 0.0282, 0.4906, 0.7250, 0.8814]
    block4: [0.9964, 0.0223, 0.8383, 0.9078, 0.8844]
    block5: [0.9949, 0.0262, 0.8270, 0.8903, 0.8840]
    block6: [0.9972, 0.0228, 0.6308, 0.8602, 0.8741]
    block7: [0.9978, 0.0179, 0.2851, 0.8898, 0.8839]
    block8: [0.9862, 0.0442, 0.7424, 0.7995, 0.8896]
  row_titles:
    block1: Block 1
    block2: Block 2
    block3: Block 3
    block4: Block 4
    block5: Block 5
    block6: Block 6
    block7: Block 7
    block8: Block 8
