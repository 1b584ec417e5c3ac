defaults: [detection_table, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sweep.row: plain,regression_none,regression_weak,regression_supervised,pca_none,pca_weak,pca_supervised
sweep:
  name: attention
  title: Attention head and supervision (detection paper, Table 3)
  remark: The paper's Tables 4 and 5 print 0.8383 where this one has 0.8363.
  row: ???
  rows:
    plain: {set: [attention=none]}
    regression_none: {set: [attention=regression, supervision=none]}
    regression_weak: {set: [attention=regression, supervision=weak]}
    regression_supervised: {set: [attention=regression, supervision=supervised], by_map: true}
    pca_none: {set: [attention=pca, supervision=none]}
    pca_weak: {set: [attention=pca, supervision=weak]}
    pca_supervised: {set: [attention=pca, supervision=supervised], by_map: true}
  paper:
    plain: [0.9961, 0.0288, 0.7742, 0.8526, null]
    regression_none: [0.9976, 0.0216, 0.7707, 0.8970, 0.1289]
    regression_weak: [0.9966, 0.0257, 0.4657, 0.7520, 0.3099]
    regression_supervised: [0.9964, 0.0223, 0.8363, 0.9078, 0.8844]
    regression_supervised_by_map: [0.9969, 0.0273, 0.4854, 0.7294, 0.8844]
    pca_none: [0.9902, 0.0494, 0.6953, 0.7853, 0.2095]
    pca_weak: [0.9971, 0.0236, 0.7207, 0.8671, 0.5920]
    pca_supervised: [0.9964, 0.0239, 0.7800, 0.8958, 0.8580]
    pca_supervised_by_map: [0.9953, 0.0290, 0.5226, 0.6421, 0.8580]
  row_titles:
    plain: No map
    regression_none: Regression, unsupervised
    regression_weak: Regression, weakly supervised
    regression_supervised: Regression, supervised
    pca_none: PCA, unsupervised
    pca_weak: PCA, weakly supervised
    pca_supervised: PCA, supervised
