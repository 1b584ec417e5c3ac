defaults: [detection_table, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      backbone: xception,vgg16,custom
      attention: none,regression,pca
sweep:
  name: backbones
  title: Backbones with and without the map (detection paper, Table 5)
  paper:
    xception_none: [0.9961, 0.0288, 0.7742, 0.8526, null]
    xception_regression: [0.9964, 0.0223, 0.8383, 0.9078, null]
    xception_pca: [0.9964, 0.0239, 0.7800, 0.8958, null]
    vgg16_none: [0.9695, 0.0843, 0.0000, 0.5114, null]
    vgg16_regression: [0.9946, 0.0340, 0.4416, 0.6197, null]
    vgg16_pca: [0.9881, 0.0520, 0.0000, 0.7539, null]
    custom_none: [0.9808, 0.0654, 0.2991, 0.5292, null]
    custom_regression: [0.9866, 0.0541, 0.2521, 0.5845, null]
    custom_pca: [0.9920, 0.0433, 0.3406, 0.7114, null]
  row_titles:
    xception_none: Xception, no map
    xception_regression: Xception, regression
    xception_pca: Xception, PCA
    vgg16_none: VGG16, no map
    vgg16_regression: VGG16, regression
    vgg16_pca: VGG16, PCA
    custom_none: Custom, no map
    custom_regression: Custom, regression
    custom_pca: Custom, PCA
