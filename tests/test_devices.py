"""Forward passes on a fake `cuda` device, which raises an error if an operation mixes devices."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate

from forgery.data.sampling import SampleRequest
from forgery.engine.session import Session
from forgery.generation.modules import GeneratorModule
from tests.helpers import SMALL_JOB, TINY_DETECTOR, TINY_GENERATOR, run_training

RANDOM_WEIGHTS = [*SMALL_JOB, "backbone.weights=random"]

JOB_OVERRIDES = {
    **{head: [*TINY_DETECTOR, f"attention={head}"] for head in ("regression", "pca", "mam")},
    **{
        name: [f"+method={name}", *RANDOM_WEIGHTS, "backbone.model=test_vit"]
        for name in ("gend", "effort", "lora", "spsl")
    },
    "balanced": [*TINY_DETECTOR, "map_loss=balanced"],
    **{task: [*TINY_GENERATOR, f"task={task}"] for task in ("vfrn", "abm", "blender")},
}


@pytest.mark.parametrize("name", JOB_OVERRIDES)
def test_forward_pass_keeps_all_tensors_on_device(tmp_path, monkeypatch, name):
    def capture_module_and_batch(self, module, data):
        raise InterruptedError(
            module, default_collate([data.eval_set.samples[SampleRequest(row, row)] for row in range(4)])
        )

    monkeypatch.setattr(Session, "fit_module", capture_module_and_batch)
    with pytest.raises(InterruptedError) as interruption:
        run_training(tmp_path, *JOB_OVERRIDES[name])
    module, batch = interruption.value.args
    with FakeTensorMode(), torch.no_grad():

        def to_fake_cuda(tensor):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")

        for layer in module.modules():
            for tensors in (layer._parameters, layer._buffers):
                tensors |= {key: to_fake_cuda(tensor) for key, tensor in tensors.items() if tensor is not None}
        batch = tree_map_only(torch.Tensor, to_fake_cuda, batch)
        if isinstance(module, GeneratorModule):
            output = module.train().network(batch)
            results = [
                *module.compute_reconstruction_losses(batch, output).values(),
                module.discriminator(batch["guide"], output),
            ]
            results.append(module.eval().network(batch))
            if name != "abm":  # ABM's colour error uses NumPy, which needs real tensor values
                results += module.compute_sample_metrics(batch).values()
        else:
            results = [module.compute_loss_terms(module.train().network(batch.image, batch.label), batch)[0]]
            results += module.eval().compute_sample_metrics(batch).values()
    assert {result.device.type for result in results} == {"cuda"}
