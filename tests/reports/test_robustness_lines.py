from forgery.reports.robustness import format_robustness_lines

MISSING_AUCS = {"auc": None, "video_auc": None}


def test_each_dataset_with_both_classes_has_a_line():
    datasets = {"a": {"auc": 0.9, "video_auc": 0.95}, "b": {"auc": 0.5, "video_auc": None}, "c": MISSING_AUCS}
    assert format_robustness_lines("jpeg_quality", 50, {"auc": 0.7, "video_auc": None, "by_dataset": datasets}) == [
        "robustness on a, jpeg_quality 50: AUC 0.900; by video 0.950",
        "robustness on b, jpeg_quality 50: AUC 0.500",
    ]


def test_datasets_are_pooled_if_none_has_both_classes():
    aucs = {"auc": 0.7, "video_auc": None, "by_dataset": {"reals": MISSING_AUCS, "fakes": MISSING_AUCS}}
    assert format_robustness_lines("blur_sigma", 1.5, aucs) == [
        "robustness on reals, fakes pooled, blur_sigma 1.5: AUC 0.700"
    ]
