import importlib
import sys
import time

from forgery.environment import set_library_environment

BENCHMARKS = (
    "training",
    "throughput",
    "prediction",
    "videos",
    "startup",
    "faces",
    "preparation",
    "memory",
    "scale",
    "growth",
)

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"{min(unknown)} is unknown. Choices: {', '.join(BENCHMARKS)}")
with set_library_environment():  # selects PyTorch's allocator, so it must precede the torch import
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n{name}", flush=True)
        start_time = time.monotonic()
        importlib.import_module(f"benchmarks.{name}").main()
        print(f"  ({name} took {time.monotonic() - start_time:.0f} s)", flush=True)
