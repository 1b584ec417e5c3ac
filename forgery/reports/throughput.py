"""The sentence that reports a run's training speed."""

from typing import Any

MAX_DATA_WAIT_FRACTION = 0.1


def describe_throughput(throughput: dict[str, Any]) -> str:
    """Describe the `throughput` section of metrics.json, and name the loader if it limits training."""
    wait_fraction = throughput["data_wait_fraction"]
    text = (
        f"Training processed {throughput['images_per_second']:,.1f} images per second, "
        f"and waited for data {wait_fraction:.0%} of the time."
    )
    if wait_fraction <= MAX_DATA_WAIT_FRACTION:
        return text
    return (
        f"{text} The data loader is the limit, with train.workers={throughput['workers']}. More workers help if there "
        "are idle cores; otherwise add cores, or put FORGERY_CACHE on a local disk."
    )
