"""Compare a self-blend run's maps with a constant map, the mean training mask, on its test or validation split.

"Peak inside" is the fraction of fakes whose map is highest within the blended region.

python scripts/map_baselines.py RUN [val]
"""

import sys
from pathlib import Path

import pandas as pd
import torch
from torch.utils.data import default_collate

from forgery.config.settings import parse_settings
from forgery.data.dataset import Sample, SampleDataset, build_evaluation_requests, replace_fakes_with_test_blends
from forgery.data.sampling import SampleRequest
from forgery.detection.checkpoint import load_network
from forgery.detection.losses import downsample_masks
from forgery.engine.datasets import prepare_training_data
from forgery.engine.listings import Listings
from forgery.evaluation.maps import THRESHOLD, compute_map_metrics
from forgery.runs.directory import RunDirectory

run = Path(sys.argv[1])
settings = parse_settings(RunDirectory(run).read_config())
data, network = prepare_training_data(settings, Listings(settings), RunDirectory(run)), load_network(run)[1]


def load_blends(split: str) -> tuple[pd.Series, Sample]:
    subset = replace_fakes_with_test_blends(data.select_split(split))
    samples = SampleDataset(subset)
    return subset.manifest.kind, default_collate(
        [samples[SampleRequest(*request)] for request in build_evaluation_requests(subset.manifest).tolist()]
    )


fake_types, test = load_blends(sys.argv[2] if sys.argv[2:] else "test")
truth, average = (downsample_masks(batch.mask, network.grid) for batch in (test, load_blends("train")[1]))
with torch.inference_mode():
    predicted_maps = torch.cat([network(images).map for images in test.image.split(16)])
for name, maps in [("The run's map", predicted_maps), ("The constant map", average.mean(dim=0).expand_as(truth))]:
    at_peak = truth.flatten(1).gather(1, maps.flatten(1).argmax(dim=1, keepdim=True))[:, 0]
    table = pd.DataFrame(compute_map_metrics(maps, truth) | {"peak inside": at_peak > THRESHOLD})
    table = table.astype(float).assign(
        **{"peak inside": table["peak inside"].where(fake_types != "real").astype(float)}
    )
    print(name, pd.concat([table.groupby(fake_types).mean(), table.mean().to_frame("all").T]).round(3), sep="\n")
