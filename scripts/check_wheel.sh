#!/usr/bin/env bash
# Builds the wheel, and runs a sweep and a prediction from it outside the checkout. Dependencies come from .venv.
set -euo pipefail
python=$PWD/.venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m pip wheel --quiet --no-deps --wheel-dir "$work" .
"$python" -m pip install --quiet --no-deps --target "$work/site" "$work"/forgery-*.whl
cd "$work"
export PYTHONPATH=$work/site FORGERY_CACHE=$work/cache
"$python" -c "import forgery, sys; sys.exit(str(forgery.HOME) != '$work/site/forgery')"
"$python" -m forgery.run --config-name placement +experiment=ablation_block4 placement=block4 hydra.sweep.dir=sweep \
  data.people=8 train.steps=2 crop.size=64 landmarks=none logger=none
"$python" -m forgery report sweep
"$python" -m forgery predict sweep/block4 cache/sample-*/*/real --out predictions
