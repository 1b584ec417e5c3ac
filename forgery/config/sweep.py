"""The `sweep` section of a file in experiments/."""

from pydantic import ValidationInfo, field_validator

from forgery.config.sections import ConfigSection
from forgery.evaluation.metric_names import is_metric

# The `sweep` section of a multirun that has no file in experiments/.
GRID_SEARCH = {"columns": {"Validation AUC": "val.auc", "AUC": "auc", "EER": "eer"}, "choose_by": "val.auc"}
ATTRIBUTION_GRID_SEARCH = {
    "columns": {"Validation macro-F1": "val.macro_f1", "AUC": "auc"},
    "choose_by": "val.macro_f1",
}


class SweepJobConfig(ConfigSection):
    set: list[str] = []  # overrides, for rows that are not part of a grid
    hidden: bool = False  # a stage that other rows need; shown only if it fails
    needs: str | None = None  # the row is skipped unless this config key is set
    held_out: str | None = None  # a fake type that the row never trains on; its AUC is marked and averaged
    by_map: bool = False  # add a table row that scores the same checkpoint by the mean of its map


class SweepConfig(ConfigSection):
    name: str = "sweep"
    title: str = "Sweep"
    remark: str = ""
    columns: dict[str, str] = {"AUC": "auc", "EER": "eer"}  # title: path under `test` in metrics.json
    by_kind: bool = False  # add the AUC on each fake type, as columns and as a heat map
    by_dataset: bool = False  # add the frame and video AUC on each dataset, and their means
    choose_by: str | None = None  # a metric under `val.`; the row with the best value is marked
    row: str | None = None
    rows: dict[str, SweepJobConfig] = {}
    row_titles: dict[str, str] = {}  # row: its name in the LaTeX table
    paper_setting: str = ""  # the data and budget of the results in `paper`
    paper: dict[str, list[float | None]] = {}  # row: its published metrics, in the order of `columns`

    @field_validator("choose_by")
    @classmethod
    def validate_selection_metric(cls, path: str | None, info: ValidationInfo) -> str | None:
        if path and not (path.startswith("val.") and is_metric(path, info.context or ())):
            raise ValueError(f"expected a validation metric such as val.auc, got {path}")
        return path

    @field_validator("columns")
    @classmethod
    def validate_column_metrics(cls, columns: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        """Validate the paths in `columns`. The validation context is the names in the config section `metrics`."""
        for title, path in columns.items():
            if not is_metric(path, info.context or ()):
                raise ValueError(
                    f"column {title} names {path}, which is not a metric. docs/sweeps.md lists the metrics"
                )
        return columns
