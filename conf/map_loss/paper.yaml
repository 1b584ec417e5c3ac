# Eq. 3 with a mask, and Eq. 4 without.
name: paper
_target_: forgery.detection.losses.PaperLoss
peak: 0.75
warm_up: 300  # the steps over which a cross-entropy term decays, at most half of the run; the paper uses 0
