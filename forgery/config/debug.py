"""The settings of a job with `debug=`. They are applied after composition, so they override any experiment's."""

from forgery.config.settings import Settings, parse_settings

MAX_TRIAL_PAIRS = 4


def apply_debug_settings(settings: Settings) -> Settings:
    """Return `settings` with the short schedule of `settings.debug`, and without a logger."""
    debug, config = settings.debug, settings.model_dump()
    assert debug
    config["train"] |= {"steps": debug.steps, "val_every": debug.val_every, "epochs": None}
    config["trainer"] = {"profiler": debug.profiler, **settings.trainer, "limit_val_batches": debug.eval_batches}
    config["trials"]["pairs"] = min(settings.trials.pairs, MAX_TRIAL_PAIRS)
    config["logger"] = {"name": "none", "_target_": None}
    return parse_settings(config)
