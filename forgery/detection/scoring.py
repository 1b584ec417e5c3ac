"""Conversion of a detector's output to scores, shared by testing, prediction and export."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from forgery.detection.checkpoint import AddedOutput, DetectorMetadata
from forgery.detection.output import Output, call_model, compute_fake_logit


def score_batch(
    network: nn.Module, metadata: DetectorMetadata, images: Tensor, extras: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Run `network` on `images`, and return the fields of `Scores` that it provides."""
    return compute_scores(call_model(network, images, extras=extras, class_count=metadata.class_count), metadata)


def compute_scores(output: Output, metadata: DetectorMetadata) -> dict[str, Tensor]:
    scores = {"logit": compute_fake_logit(output, metadata.score)}
    if output.map is not None:
        scores["map"] = output.map[:, 0]
    if output.kinds is not None:
        scores["generated"] = output.kinds[:, 1] - output.kinds[:, 0]
    if output.features is not None:
        scores["features"] = output.features
    if metadata.attribution:
        scores["class_logits"] = output.logits
    for added_output in metadata.added_outputs:
        scores = _apply_added_output(scores, added_output)
    return scores


def _apply_added_output(scores: dict[str, Tensor], added_output: AddedOutput) -> dict[str, Tensor]:
    """Add the odds of `added_output`, a linear probe from `forgery adapt`, to the fake odds in `scores`."""
    features = scores["features"].float()
    base_logit = scores["logit"]
    added_logit = (features * added_output.weight.to(features.device)).sum(dim=1) + added_output.bias
    slope = added_output.calibration_slope
    updated_scores = {"logit": (slope * torch.stack([base_logit, added_logit])).logsumexp(dim=0) / slope}
    if added_output.kind and "generated" in scores:
        edited, generated = (base_logit + F.logsigmoid(sign * scores["generated"]) for sign in (-1, 1))
        if added_output.kind == "generated":
            updated_scores["generated"] = torch.stack([generated, added_logit]).logsumexp(dim=0) - edited
        else:
            updated_scores["generated"] = generated - torch.stack([edited, added_logit]).logsumexp(dim=0)
    if added_output.kind == "generated" and "map" in scores:
        generated_probability = (added_logit - F.softplus(updated_scores["logit"])).exp()[:, None, None]
        updated_scores["map"] = scores["map"] + (1 - scores["map"]) * generated_probability
    return scores | updated_scores
