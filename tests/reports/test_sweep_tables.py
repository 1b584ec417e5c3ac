import pandas as pd
import pytest

from forgery.config.sweep import GRID_SEARCH, SweepConfig
from forgery.errors import UserError
from forgery.reports.sweep_report import JobOutcome, write_sweep_report


def create_metrics(auc, **metrics):
    return {"auc": auc, "eer": 1 - auc, "auc_interval": [auc - 0.05, auc + 0.05], **metrics}


def create_job(label, test_metrics, seed=0, variant="", backbone="resnet18"):
    about = {"backbone": backbone, "trained on": "home (80 real, 20 face_swap)", "budget": "quick: 160 steps at 112 px"}
    metrics = {"about": about, "test": test_metrics, "trained_on": ["home"], "val": {"auc": 0.9}}
    return JobOutcome(label, variant, seed, metrics)


def write_tables(sweep, outcomes, directory):
    """Return the CSV table indexed by row, and the LaTeX table without its comments."""
    write_sweep_report(SweepConfig(**sweep).model_dump(), outcomes, directory)
    lines = (directory / "table.tex").read_text().splitlines()
    return pd.read_csv(directory / "table.csv", index_col="row"), "\n".join(line for line in lines if line[0] != "%")


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    def create_outcome(seed, auc, budget="quick"):
        about = {"trained on": "my_set & 5%|<b>", "budget": budget}
        return JobOutcome(
            "a", "", seed, {"about": about, "test": {"auc": auc, "map_as_score": {"auc": 0.1}, "maps": None}}
        )

    directory = tmp_path_factory.mktemp("report")
    sweep = SweepConfig(columns={"AUC": "auc"}, rows={"a": {"by_map": True}}, paper={"a": [0.99]}, paper_setting="DFFD")
    outcomes = [create_outcome(0, 0.6), create_outcome(1, 0.8), create_outcome(2, 0.5, "paper")]
    write_sweep_report(sweep.model_dump(), outcomes, directory)
    return directory


def test_seeds_are_averaged_per_budget(report_directory):
    table = pd.read_csv(report_directory / "table.csv")
    expected = [["a", 2, 0.7], ["a", 1, 0.5], ["a_by_map", 2, 0.1], ["a_by_map", 1, 0.1]]
    assert table[["row", "seeds", "AUC"]].to_numpy().tolist() == expected
    assert table["AUC std"][0] == pytest.approx(0.02**0.5)
    assert r"\textbf{70.00 $\pm$ 14.14}" in (report_directory / "table.tex").read_text()


def test_paper_results_have_separate_column(report_directory):
    assert pd.read_csv(report_directory / "table.csv")["paper AUC"][0] == pytest.approx(0.99)
    latex = (report_directory / "table.tex").read_text()
    assert "% Paper: DFFD" in latex and r"\multicolumn{1}{c}{Paper}" in latex


def test_latex_and_markdown_special_characters_are_escaped(report_directory):
    assert r"my\_set \& 5\%\textbar{}\textless{}b\textgreater{}" in (report_directory / "table.tex").read_text()
    assert r"5%\|\<b\>" in (report_directory / "table.md").read_text()


def test_seeds_with_different_configs_are_not_averaged(tmp_path):
    metrics = {"about": {"budget": "b"}, "test": {"auc": 0.5}}
    outcomes = [
        JobOutcome("a", "", seed, metrics, config_key=config) for seed, config in enumerate(["new", "old", "old"])
    ]
    write_sweep_report(SweepConfig().model_dump(), outcomes, tmp_path)
    assert pd.read_csv(tmp_path / "table.csv").seeds.tolist() == [1, 2]
    assert "differ in their config" in (tmp_path / "table.md").read_text()


def test_table_has_one_column_per_fake_type(tmp_path):
    outcomes = [
        JobOutcome(
            label,
            "",
            0,
            {"about": {"budget": "b"}, "test": {"by_kind": {"v1.5": {"auc": first_auc}, "x": {"auc": second_auc}}}},
        )
        for label, first_auc, second_auc in [("blends", 0.6, 0.7), ("forged", 0.8, None)]
    ]
    write_sweep_report(SweepConfig(columns={}, by_kind=True).model_dump(), outcomes, tmp_path)
    table = pd.read_csv(tmp_path / "table.csv").fillna(0)
    assert table[["AUC on v1.5", "AUC on x"]].to_numpy().tolist() == [[0.6, 0.7], [0.8, 0]]
    assert "Plot: Matrix" in (tmp_path / "report.html").read_text()


@pytest.fixture
def dataset_outcomes():
    def create_outcome(label, first_auc, second_auc):
        datasets = {"v1.5": create_metrics(first_auc, video_auc=None), "x": create_metrics(second_auc, video_auc=0.5)}
        return JobOutcome(
            label, "", 0, {"about": {"budget": "b"}, "test": {"by_dataset": datasets, "by_kind": datasets}}
        )

    return [create_outcome("p", 0.6, 0.7), create_outcome("q", 0.9, 0.6)]


def test_table_averages_unseen_datasets_and_marks_held_out_type(tmp_path, dataset_outcomes):
    sweep = SweepConfig(columns={}, rows={"p": {"held_out": "x"}, "q": {}}, by_dataset=True, by_kind=True)
    write_sweep_report(sweep.model_dump(), dataset_outcomes, tmp_path)
    assert pd.read_csv(tmp_path / "table.csv")["Mean of unseen: Frame"].tolist() == pytest.approx([0.65, 0.75])
    assert (tmp_path / "table.tex").read_text().count(r"\textbf{70.00$^\dagger$}") == 1


def test_custom_metric_gets_column_with_its_direction(tmp_path):
    names = {"custom_metrics": ["ece"], "lower_is_better": ["ece"]}
    jobs = [create_job(label, create_metrics(0.8, ece=ece, **names)) for label, ece in [("p", 0.3), ("q", 0.1)]]
    table, latex = write_tables({}, jobs, tmp_path)
    assert table["ece"].tolist() == [0.3, 0.1]
    assert r"\textbf{0.1000}" in latex


def test_columns_select_breakdown_values_flops_and_attribution(tmp_path):
    metrics = create_metrics(0.8, flops=10**9, attribution={"macro_f1": 0.6}, by_column={"age": {"0.5": {"auc": 0.7}}})
    sweep = {"columns": {"Young": "by_column.age.0.5.auc", "FLOPs": "flops"}}
    table, _ = write_tables(sweep, [create_job("p", metrics)], tmp_path)
    assert table.loc["p", ["Young", "FLOPs", "Macro-F1"]].tolist() == [0.7, 10**9, 0.6]


def test_column_may_name_configured_metric():
    sweep = {"columns": {"F1": "by_kind.x.f1"}, "choose_by": "val.f1"}
    assert SweepConfig.model_validate(sweep, context=["f1"]).choose_by == "val.f1"


def test_unknown_metric_column_is_rejected():
    with pytest.raises(ValueError, match="not a metric"):
        SweepConfig(columns={"AUC": "aucc"})


def test_unknown_dataset_column_is_rejected(tmp_path, dataset_outcomes):
    with pytest.raises(UserError, match=r"Choices: v1\.5, x"):
        write_sweep_report(SweepConfig(columns={"AUC": "by_dataset.y.auc"}).model_dump(), dataset_outcomes, tmp_path)


def create_cross_dataset_job(label, seen_auc, unseen_auc, **options):
    datasets = {"other": create_metrics(unseen_auc), "home": create_metrics(seen_auc)}
    test_metrics = create_metrics(0.8085, by_dataset=datasets, maps={"all": {"pbca": seen_auc - 0.1}})
    return create_job(label, test_metrics, **options)


@pytest.fixture
def cross_dataset_jobs():
    return [
        create_cross_dataset_job("model.freq-False_train.weight_decay-1e-3", 0.909, 0.532),
        create_cross_dataset_job("model.freq-True_train.weight_decay-1e-3", 0.85, 0.7),
    ]


def test_default_table_separates_seen_and_unseen_datasets(tmp_path, cross_dataset_jobs):
    table, latex = write_tables(GRID_SEARCH, cross_dataset_jobs, tmp_path)
    assert table[["home: AUC", "other: AUC"]].to_numpy().tolist() == [[0.909, 0.532], [0.85, 0.7]]
    assert r"\multicolumn{2}{c}{home (seen)} & \multicolumn{2}{c}{other (unseen)}" in latex
    assert r"\textbf{90.90} & \textbf{9.10} & 53.20 & 46.80" in latex
    assert "AUC" not in table and "80.85" not in latex


def test_pooled_map_metric_is_labelled_and_not_bold(tmp_path, cross_dataset_jobs):
    _, latex = write_tables({"columns": {"PBCA": "maps.all.pbca"}}, cross_dataset_jobs, tmp_path)
    assert "{Datasets pooled}" in latex and "80.90" in latex and "textbf" not in latex


def test_latex_row_names_show_grid_axes_as_assignments(tmp_path, cross_dataset_jobs):
    (tmp_path / "multirun.yaml").write_text(
        "hydra: {overrides: {task: ['+model.freq=False,True', 'train.weight_decay=1e-3,1e-2']}}"
    )
    _, latex = write_tables(GRID_SEARCH, cross_dataset_jobs, tmp_path)
    assert "\nmodel freq = False, train weight decay = 1e-3 & " in latex


def test_latex_row_names_use_row_titles(tmp_path):
    jobs = [
        create_job(label, {"auc": 0.9, "map_as_score": {"auc": 0.8}, "maps": None}) for label in ("pca_weak", "my_head")
    ]
    sweep = {"rows": {"pca_weak": {"by_map": True}, "my_head": {}}, "row_titles": {"pca_weak": "PCA, weak"}}
    _, latex = write_tables(sweep, jobs, tmp_path)
    assert all(f"\n{title} & " in latex for title in ("PCA, weak", "my head", "PCA, weak, map as score"))


def test_latex_caption_names_backbone_and_data(tmp_path, cross_dataset_jobs):
    _, latex = write_tables(GRID_SEARCH, cross_dataset_jobs, tmp_path)
    expected = "Backbone: resnet18. Training data: home. Budget: 160 steps at 112 px. Seeds: 1. Test data: other, home."
    assert rf"\caption{{Sweep. {expected}" in latex


def test_latex_has_backbone_column_if_rows_differ_in_backbone(tmp_path):
    jobs = [create_job(label, {"auc": 0.9}, backbone=backbone) for label, backbone in [("a", "vgg16"), ("b", "custom")]]
    _, latex = write_tables({}, jobs, tmp_path)
    assert all(text in latex for text in ("Method & Backbone & AUC", "a & vgg16 & ", "b & custom & "))


def test_every_latex_column_group_has_header(report_directory):
    assert r"\multicolumn{1}{c}{Ours} & \multicolumn{1}{c}{Paper}" in (report_directory / "table.tex").read_text()


def test_job_at_chance_is_named_in_warning(tmp_path, cross_dataset_jobs):
    write_tables(GRID_SEARCH, cross_dataset_jobs, tmp_path)
    expected = f'class="note">{cross_dataset_jobs[0].label}: The AUC on other is at chance'
    assert expected in (tmp_path / "report.html").read_text()


LEAVE_ONE_OUT = {"columns": {}, "by_kind": True, "rows": {f"without_{name}": {"held_out": name} for name in "xy"}}


def create_leave_one_out_job(fake_type, held_out_auc, prefix="", **options):
    fake_types = {prefix + name: {"auc": held_out_auc if name == fake_type else 0.99} for name in "xy"}
    return create_job(f"without_{fake_type}", {"by_kind": fake_types}, **options)


@pytest.mark.parametrize("prefix", ["", "home/"])
def test_leave_one_out_table_averages_held_out_types_per_seed(tmp_path, prefix):
    results = [("x", 0.6, 0), ("y", 0.8, 0), ("x", 0.7, 1), ("y", 0.9, 1)]
    jobs = [create_leave_one_out_job(name, auc, prefix, seed=seed) for name, auc, seed in results]
    table, latex = write_tables(LEAVE_ONE_OUT, jobs, tmp_path)
    expected = {"without_x": 0.65, "without_y": 0.85, "Mean of 2 held-out types": 0.75}
    assert table["Held-out type: AUC"].to_dict() == pytest.approx(expected)
    assert r"75.00 $\pm$ 7.07" in latex and "all types" not in latex


def test_leave_one_out_table_has_one_mean_per_variant(tmp_path):
    results = [("x", 0.6, "a"), ("y", 0.8, "a"), ("x", 0.5, "b"), ("y", 0.6, "b")]
    jobs = [create_leave_one_out_job(name, auc, variant=variant) for name, auc, variant in results]
    table, _ = write_tables(LEAVE_ONE_OUT, jobs, tmp_path)
    assert table["Held-out type: AUC"].filter(like="Mean").tolist() == pytest.approx([0.7, 0.55])


def test_leave_one_out_table_has_no_mean_if_a_row_failed(tmp_path):
    jobs = [create_leave_one_out_job("x", 0.6), JobOutcome("without_y", "", 0, failure="out of memory")]
    table, _ = write_tables(LEAVE_ONE_OUT, jobs, tmp_path)
    assert pd.isna(table["Held-out type: AUC"]["Mean of 2 held-out types"])
