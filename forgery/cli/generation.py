"""The subcommands that run the generators: swap, reenact, edit and forge."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import forgery
from forgery.cli.options import DeviceOption, OverwriteOption, validate_output_paths
from forgery.errors import UserError
from forgery.generation import BlendName
from forgery.media.files import get_mask_path, is_video

if TYPE_CHECKING:
    from forgery.generation.inference.generators import Forgery

GeneratorsArgument = Annotated[Path, Argument(help="The output directory of `make generators`.")]
SourceArgument = Annotated[Path, Argument(help="An image or a video of the source identity.")]
OutputFileOption = Annotated[
    Path, Option("--out", help="An image, or a video if the frames come from one. Its mask is written beside it.")
]
AngleOption = Annotated[float | None, Option(min=-90, max=90, help="The target angle in degrees.")]
FaceNumberOption = Annotated[
    int | None, Option(min=1, help="The face to change, counted from the left. Default: the largest.")
]


def swap_face(
    generators: GeneratorsArgument,
    source: SourceArgument,
    target: Annotated[Path, Argument(help="The image or video whose face is replaced.")],
    out: OutputFileOption,
    blend: Annotated[BlendName, Option(help="ABM, or one of its baselines.")] = "abm",
    face: FaceNumberOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Replace the face in TARGET with the face in SOURCE."""
    _validate_output(out, [target], [source], overwrite)
    _save_result(forgery.load_generators(generators, device).swap(source, target, blend, face), out)


def reenact_face(
    generators: GeneratorsArgument,
    source: SourceArgument,
    driver: Annotated[Path, Argument(help="The image or video that provides the pose and expression.")],
    out: OutputFileOption,
    face: FaceNumberOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Transfer the pose and expression of DRIVER to SOURCE."""
    _validate_output(out, [driver], [source], overwrite)
    _save_result(forgery.load_generators(generators, device).reenact(source, driver, face), out)


def edit_face(
    generators: GeneratorsArgument,
    source: SourceArgument,
    out: OutputFileOption,
    yaw: AngleOption = None,
    pitch: AngleOption = None,
    roll: AngleOption = None,
    expression_from: Annotated[Path | None, Option(help="Copy the expression from this face.")] = None,
    pose_from: Annotated[Path | None, Option(help="Copy the rotation from this face.")] = None,
    face: FaceNumberOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Change the pose or the expression of SOURCE. Positive angles rotate right, down and anticlockwise."""
    changes = yaw, pitch, roll, expression_from, pose_from
    if all(change is None for change in changes):
        raise UserError(
            "At least one of --yaw, --pitch, --roll, --pose-from and --expression-from is required. None was passed."
        )
    _validate_output(out, [source, *filter(None, [expression_from, pose_from])], [], overwrite)
    _save_result(forgery.load_generators(generators, device).edit(source, *changes, face), out)


def generate_dataset(
    generators: GeneratorsArgument,
    input_directory: Annotated[
        Path, Argument(metavar="INPUT", help="A directory of real clips, or with one subdirectory per identity.")
    ],
    out: Annotated[Path, Option(help="The dataset directory. An interrupted job resumes in it.")],
    frames: Annotated[int, Option(min=1, help="Frames to sample uniformly per video.")] = 32,
    person: Annotated[str | None, Option(help="A regular expression that extracts the identity from a path.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    device: DeviceOption = "auto",
) -> None:
    """Generate a labelled dataset with exact masks from INPUT: swaps, reenactments, and pose and expression edits."""
    if out.resolve().is_relative_to(input_directory.resolve()):
        raise UserError(
            f"--out {out} is inside the input directory {input_directory}, where its fakes would later be read as "
            "real faces. Choose another --out."
        )
    from forgery.generation.inference.forge import forge_dataset

    print(*forge_dataset(generators, input_directory, out, frames, person, seed, device), sep="\n")


def _save_result(result: "Forgery", out: Path) -> None:
    result.save(out)
    print(f"Wrote {out} and its mask, {get_mask_path(out).name}")


def _validate_output(out: Path, frame_inputs: list[Path], still_inputs: list[Path], overwrite: bool) -> None:
    """Require `out` to be a video if and only if one of `frame_inputs` is, and to replace no input."""
    if any(map(is_video, frame_inputs)) != is_video(out):
        expected = "an image, such as out.png" if is_video(out) else "a video, such as out.mp4"
        raise UserError(f"--out must be {expected}, but got {out}.")
    validate_output_paths([out, get_mask_path(out)], frame_inputs + still_inputs, overwrite)
