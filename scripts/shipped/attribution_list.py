"""List the images of the attribution result in docs/results.md, for `data=csv`.

python scripts/shipped/attribution_list.py TRAINING FILE.csv

TRAINING is the output of training_set.py. Its own splits lack some generators, several of which have
only four prompts. Here, the sorted prompts of each class go to train, test, train and val in turn.
"""

import sys
from pathlib import Path

import pandas as pd
from training_set import PROMPT_PATTERN

GENERATORS = ("dalle3", "flux1_dev", "gpt_image_codex", "grok2", "imagen4", "midjourney", "sd3", "sdxl")
SPLIT_CYCLE = ("train", "test", "train", "val")


def list_class_images(paths: list[Path], label: str, fake_type: str) -> pd.DataFrame:
    prompts = pd.Series([f"{fake_type}/" + PROMPT_PATTERN.sub(r"\1", path.stem) for path in paths])
    splits = [SPLIT_CYCLE[index % len(SPLIT_CYCLE)] for index in pd.factorize(prompts, sort=True)[0]]
    return pd.DataFrame({"path": paths, "label": label, "kind": fake_type, "person": prompts, "split": splits})


if __name__ == "__main__":
    root, csv_path = (Path(argument).absolute() for argument in sys.argv[1:])
    tables = [list_class_images(sorted(root.glob("ffhq/*/real/*.jpg")), "real", "real")]
    tables += [
        list_class_images(sorted(root.glob(f"generated/*/fake/{name}/*.jpg")), "fake", name) for name in GENERATORS
    ]
    table = pd.concat(tables, ignore_index=True)
    table.to_csv(csv_path, index=False)
    print(pd.crosstab(table.kind, table.split))
