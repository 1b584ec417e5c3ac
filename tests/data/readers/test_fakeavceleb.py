from forgery.data.readers import fakeavceleb
from tests.data.dataset_trees import create_empty_files, create_media_tree, get_rows


def test_video_with_only_fake_audio_is_labelled_real(tmp_path):
    methods = {"RealVideo-RealAudio": "real", "RealVideo-FakeAudio": "rtvc", "FakeVideo-FakeAudio": "wav2lip"}
    lines = [
        f"id1,-,-,{method},A,{category},African,men,1.mp4,FakeAVCeleb/{category}/African/men/id1"
        for category, method in methods.items()
    ]
    header = "source,target1,target2,method,category,type,race,gender,path,"
    (tmp_path / "meta_data.csv").write_text("\n".join([header, *lines, lines[-1]]))
    root = create_media_tree(tmp_path, *(f"{category}/African/men/id1/1.mp4" for category in methods))
    rows = get_rows(fakeavceleb.read(root), "label", "person", "family")
    assert list(rows.values()) == [(0, "id1", "")] * 2 + [(1, "id1", "lip-sync")]


def test_donor_is_first_other_identity_among_targets(tmp_path):
    directory = "FakeVideo-FakeAudio/African/men/id1"
    targets = ["id2,id3", "10,id3", "id1,-"]
    lines = [f"id1,{cells},fsgan,{index}.mp4,{directory}" for index, cells in enumerate(targets)]
    (tmp_path / "meta_data.csv").write_text("\n".join(["source,target1,target2,method,path,", *lines]))
    root = create_empty_files(tmp_path, *(f"{directory}/{index}.mp4" for index in range(3)))
    assert fakeavceleb.read(root).items.donor.tolist() == ["id2", "id3", ""]
