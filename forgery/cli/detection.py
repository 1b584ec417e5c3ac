"""The subcommands that load a detector: predict, calibrate, adapt, serve, export and publish."""

import importlib.util
import os
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import forgery
from forgery.cli.options import (
    DeviceOption,
    OverwriteOption,
    TrustOption,
    validate_not_run_directory,
    validate_output_paths,
)
from forgery.detection.model_path import resolve_model_path
from forgery.errors import UserError
from forgery.media.files import scan_directory
from forgery.storage.files import compute_sha256

RunArgument = Annotated[
    Path, Argument(help="A run directory, an exported file, hf://OWNER/NAME, or `pretrained` for the shipped detector.")
]
FramesOption = Annotated[int, Option(min=0, help="Frames to sample uniformly per video; 0 samples one per second.")]
OutputRunOption = Annotated[Path, Option("--out", help="The new run directory.")]


def predict_files(
    run: RunArgument,
    inputs: Annotated[list[Path], Argument(help="Images, videos and directories.")],
    out: Annotated[Path, Option(help="The output directory for predictions.jsonl, overlays and report.html.")],
    frames: Annotated[
        int | None, Option(min=0, help="Frames to sample per video; 0 samples one per second. Default: adaptive.")
    ] = None,
    overlay_video: Annotated[bool, Option("--overlay-video", help="Also draw the map on every frame.")] = False,
    fast: Annotated[bool, Option("--fast/--exact", help="Compute in bfloat16, or in float32.")] = False,
    overwrite: OverwriteOption = False,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N, mps, or a list such as cuda:0,cuda:1.")] = "auto",
    trust: TrustOption = None,
) -> None:
    """Score every face in INPUTS. RUN may be an .onnx file. Exits with 1 if a file is unreadable or has no face."""
    from forgery.inference.batch import predict_to_directory
    from forgery.inference.writer import PredictionWriter

    validate_not_run_directory(out)
    writer = PredictionWriter(out, overwrite)
    paths, notes = _collect_input_files(inputs)
    detector = forgery.load_detector(run, device, trust or (), fast)
    detector.keep_features = False
    job_config = {
        "model": compute_sha256(resolve_model_path(run)),
        "frames": "auto" if frames is None else frames,
        "overlay_video": overlay_video,
        "fast": fast,
    }
    summary = predict_to_directory(detector, paths, writer, job_config, notes)
    calibration = detector.metadata.calibration
    if calibration.threshold is None:
        notes.append("The model has no threshold, so it gives no verdicts. Run `forgery calibrate` to set one.")
    else:
        real_rule = (
            "never as real: run `forgery calibrate` with fakes to measure that threshold"
            if calibration.real_threshold is None
            else f"as real below {calibration.effective_real_threshold:.3f}"
        )
        notes.append(f"A single face is classified as fake above {calibration.threshold:.3f}, and {real_rule}.")
    print(*summary.terminal_lines, *notes, f"{summary.format_counts()}. Report: {out / 'report.html'}", sep="\n")
    raise typer.Exit(0 if summary.statuses == {"ok"} else 1)


def calibrate_detector(
    run: RunArgument,
    inputs: Annotated[list[Path], Argument(help="Real faces from the target domain. Files in fake/ count as fakes.")],
    out: OutputRunOption,
    false_alarm_rate: Annotated[float | None, Option(min=1e-6, max=0.5, help="Default: the rate of RUN.")] = None,
    frames: FramesOption = 8,
    device: DeviceOption = "auto",
    trust: TrustOption = None,
) -> None:
    """Refit the thresholds of RUN on the faces in INPUTS."""
    paths, notes = _collect_input_files(inputs)
    from forgery.adaptation.calibrate import calibrate_run
    from forgery.data.readers.labelled import partition_by_label

    real_paths, fake_paths = partition_by_label(paths, inputs)
    summary_lines = calibrate_run(run, real_paths, fake_paths, out, false_alarm_rate, frames, device, trust or ())
    print(*notes, *summary_lines, sep="\n")


def adapt_detector(
    run: RunArgument,
    real: Annotated[list[Path], Option(help="A directory of real images or videos, of 19 or more identities.")],
    fake: Annotated[list[Path], Option(help="A directory of about twenty fakes of the new type.")],
    out: OutputRunOption,
    kind: Annotated[Literal["edited", "generated"] | None, Option(help="The `kind` to report for these fakes.")] = None,
    false_alarm_rate: Annotated[
        float | None, Option(min=1e-6, max=0.5, help="Default: the rate of RUN, or 0.05 if that needs more reals.")
    ] = None,
    frames: FramesOption = 4,
    device: DeviceOption = "auto",
    trust: TrustOption = None,
) -> None:
    """Adapt RUN to a new fake type, using the examples in --real and --fake."""
    real_paths, real_notes = _collect_input_files(real)
    fake_paths, fake_notes = _collect_input_files(fake)
    from forgery.adaptation.adapt import adapt_run

    summary_lines = adapt_run(run, real_paths, fake_paths, out, kind, false_alarm_rate, frames, device, trust or ())
    print(*real_notes, *fake_notes, *summary_lines, sep="\n")


def serve_detector(
    run: RunArgument = Path("pretrained"),
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 7860,
    device: DeviceOption = "auto",
    trust: TrustOption = None,
) -> None:
    """Serve the web viewer for RUN on localhost."""
    if not importlib.util.find_spec("uvicorn"):
        raise UserError("`forgery serve` requires the `viewer` extra. Install it with: pip install '.[viewer]'")
    from forgery.viewer import server

    server.serve_viewer(run, port, device, trust or ())


def export_detector(
    run: RunArgument,
    out: Annotated[Path, Option(help="An .onnx, .safetensors or .ckpt file.")],
    overwrite: OverwriteOption = False,
    trust: TrustOption = None,
) -> None:
    """Export RUN as ONNX, or as a compact checkpoint that holds only the tuned weights."""
    if out.suffix.lower() not in (".onnx", ".safetensors", ".ckpt"):
        raise UserError(f"--out must end in .onnx, .safetensors or .ckpt, but got {out}.")
    validate_output_paths([out], [resolve_model_path(run)], overwrite)
    from forgery.detection.checkpoint import export_checkpoint
    from forgery.inference.export import export_onnx

    if out.suffix.lower() == ".onnx":
        export_onnx(run, out, trust or ())
    else:
        export_checkpoint(run, out, trust or ())
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB)")


def publish_to_hub(
    run: RunArgument,
    repository: Annotated[str, Argument(help="The Hugging Face repository, as OWNER/NAME.")],
    public: Annotated[bool, Option("--public", help="Publish to a public repository. Default: a private one.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the model card, and upload nothing.")] = False,
    overwrite: OverwriteOption = False,
    trust: TrustOption = None,
) -> None:
    """Upload the weights of RUN and a generated model card to the Hugging Face hub. Requires `hf auth login`."""
    from forgery.publishing.upload import preview_model_card, publish_detector

    if dry_run:
        print(preview_model_card(run, repository, trust or ()))
    else:
        uri = publish_detector(run, repository, public, overwrite, trust or ())
        print(f"Published to a {'public' if public else 'private'} repository: {uri}")


def _collect_input_files(inputs: list[Path]) -> tuple[list[Path], list[str]]:
    """Return the unique media files in `inputs`, and notes on the skipped files.

    An unreadable directory is returned as a path, so that it is reported like an unreadable file.
    """
    if not any(map(Path.exists, inputs)):
        raise UserError(f"The input {inputs[0]} does not exist. Expected an image, a video or a directory.")
    paths, notes = [], []
    for path in inputs:
        if not path.is_dir():
            paths.append(path)
            continue
        scan_result = scan_directory(path)
        paths += [*scan_result.files, *(Path(error.filename) for error in scan_result.unreadable)]
        notes += [f"{path}: {note}" for note in scan_result.format_notes()]
    if not paths:
        raise UserError(" ".join([f"There is no image or video in {', '.join(map(str, inputs))}.", *notes]))
    # Symlinks can give one file several paths. The shortest is kept.
    shortest_by_target = {os.path.realpath(path): path for path in sorted(paths, key=lambda path: -len(path.parts))}
    unique_paths = set(shortest_by_target.values())
    return [path for path in dict.fromkeys(paths) if path in unique_paths], notes
