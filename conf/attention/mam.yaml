name: mam
_target_: forgery.detection.heads.MamHead
