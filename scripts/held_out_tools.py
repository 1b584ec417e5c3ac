"""List the lip-sync and talking-head clips, with identities and tools disjoint between train and test.

python scripts/held_out_tools.py MEASURING OUT.csv

MEASURING comes from scripts/shipped/evaluation_sets.py. Its larger split of these clips is the train split.
"""

import sys
from pathlib import Path

import pandas as pd

TEST_TOOLS = {"diff2lip", "lipforcing", "musetalk", "aniportraitaudio", "hallo2", "hallo3", "liveportrait"}
rows = []
for split, source_split in [("train", "test"), ("test", "dev")]:
    for name in ("lipsync", "talking_heads"):
        for path in sorted(Path(sys.argv[1], source_split, name).rglob("*.mp4")):
            tool = path.parent.name
            if tool == "real" or (tool in TEST_TOOLS) == (split == "test"):
                label = "real" if tool == "real" else "fake"
                rows.append({"path": path.resolve(), "label": label, "kind": tool, "person": path.stem, "split": split})
pd.DataFrame(rows).to_csv(sys.argv[2], index=False)
