# The detection paper's model: a backbone whose features are multiplied by an attention map.
name: attention
_target_: forgery.detection.network.Network
backbone: ${backbone}
size: ${crop.size}
attention: ${attention}
placement: ${placement}
normalise_tokens: true  # on a transformer, the head receives layer-normalised features
