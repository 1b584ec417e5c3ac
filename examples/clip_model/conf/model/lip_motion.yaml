name: lip_motion
_target_: clip_model.LipMotion
width: 16
