"""Add experiments/ to Hydra's search path, so that `--config-name` finds the sweep files in a checkout or wheel."""

from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.search_path_plugin import SearchPathPlugin


class ForgeryExperiments(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        # Hydra runs this for every application in the environment, so it is restricted to forgery's conf/.
        for entry in list(search_path.get_path()):
            experiments = Path(entry.path.removeprefix("file://")).parent / "experiments"
            if entry.provider == "main" and (experiments / "detection_table.yaml").is_file():
                search_path.append("forgery", f"file://{experiments}")
