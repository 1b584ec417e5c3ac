from forgery.reports.timeline import render_timeline


def test_held_frame_is_drawn_for_its_duration():
    decision = {"track": 0, "score": 0.5, "verdict": None, "flags": []}
    intervals = [(0, 1), (1, 9), (9, 10)]
    faces = [{"frame": index, "seconds": start, "end": end, **decision} for index, (start, end) in enumerate(intervals)]
    record = {"faces": faces, "tracks": [decision], "segments": [], "seconds": 10, "frames": 32}
    html = render_timeline(record | {"thresholds": {"real": None, "fake": None}}, 1)
    assert 'd="M0.00,50.00H10.00L10.00,50.00H90.00L90.00,50.00H100.00"' in html
