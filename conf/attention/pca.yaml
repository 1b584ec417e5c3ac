name: pca
_target_: forgery.detection.heads.PcaHead
