"""Write a test set with exact masks: each real face of the London set, and one self-blend or splice of it.

python scripts/masked_fakes.py LONDON OUT
"""

import sys
from pathlib import Path

from forgery.data.cache.prepare import prepare_crops
from forgery.data.dataset import SampleDataset
from forgery.data.pseudo_fakes.blends import Blends
from forgery.data.pseudo_fakes.source import SourceMixture
from forgery.data.readers import london
from forgery.data.sampling import SampleRequest
from forgery.environment import CPU_COUNT
from forgery.faces.crop import CropConfig
from forgery.media.images import write_image

root, output_directory = sys.argv[1:]
data = prepare_crops([london.read(root)], CropConfig(256, margin=1.5), None, CPU_COUNT)
data = data.filter_rows(~data.manifest.name.str.contains("profile"))
samples = SampleDataset(data, SourceMixture([Blends(splices=0.5)], [1]))
for row, (identity, name) in enumerate(zip(data.manifest.person, data.manifest.name, strict=True)):
    real, fake = (samples[SampleRequest(row, row, is_fake)] for is_fake in (False, True))
    for subdirectory, image in {
        "real": real.image,
        "fake": fake.image,
        "masks": 255 * (fake.mask > 127).byte(),
    }.items():
        write_image(
            Path(output_directory, subdirectory, identity, f"{Path(name).stem}.png"),
            image.numpy(),
            synthetic=subdirectory != "real",
        )
