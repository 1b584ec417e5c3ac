"""The schema of each config section. `Settings` joins them, and validates their combination."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from forgery.components import ComponentConfig
from forgery.generation import BlendName
from forgery.plurals import format_count

UnitFraction = Annotated[float, Field(ge=0, le=1)]
NonNegativeNumber = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]
SupervisionMode = Literal["supervised", "weak", "none"]


class ConfigSection(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def validate_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and (unknown_keys := [key for key in values if key not in cls.model_fields]):
            raise ValueError(f"unknown key {unknown_keys[0]}. Choices: {', '.join(cls.model_fields)}")
        return values


class DetectorTask(ConfigSection):
    name: Literal["detector", "attribution"]


class VfrnTask(ConfigSection):
    name: Literal["vfrn"]
    guidance: Literal["pncc", "segments", "parsing"]
    norm: Literal["psn", "adain", "instance_adain"]
    coarse_to_fine: bool
    coarse_share: Annotated[float, Field(gt=0, lt=1)]
    bottleneck: Annotated[int, Field(ge=4)] = 4
    guide_octaves: Annotated[int, Field(ge=0, le=8)] = 0
    max_yaw: Annotated[float, Field(gt=0)] | None = None


class AbmTask(ConfigSection):
    name: Literal["abm"]
    gamma: Literal["pncc", "colour", "none"]


class BlenderTask(ConfigSection):
    name: Literal["blender"]


class SynthesisTask(ConfigSection):
    name: Literal["swap", "reenact"]
    generators: str
    abm: str | None = None
    blend: BlendName = "abm"


class Trials(ConfigSection):
    pairs: PositiveInt
    fid: str
    csim: str


class Landmarks(ConfigSection):
    name: Literal["tddfa", "mediapipe", "fan", "none"]
    some_blends: UnitFraction


class BackboneSettings(ConfigSection):
    name: str
    model: str
    weights: str
    size: PositiveInt
    freeze: str | None
    tune: Literal["all", "norms", "adapters"]
    rank: PositiveInt
    adapt_mlp: bool = False
    depth: PositiveInt | None
    readout: Count
    points: dict[str, str | None]
    dropout: UnitFraction | None = None
    drop_path: UnitFraction | None = None
    bn_momentum: UnitFraction | None = None
    windows: list[PositiveInt] | None = None
    scaled_to_one: bool = False


class Placement(ConfigSection):
    name: str
    module: str | None = None


class Supervision(ConfigSection):
    name: Literal["auto"] | SupervisionMode
    weight: NonNegativeNumber


class Budget(ConfigSection):
    name: str
    steps: dict[Literal["detector", "vfrn", "abm", "blender"], PositiveInt]


class Strategy(ConfigSection):
    name: Literal["auto", "cpu", "gpu", "ddp", "ddp_multinode"]
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: PositiveInt | Literal["auto"]
    nodes: PositiveInt
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"]
    compile: bool | Literal["auto"]


class Split(ConfigSection):
    seed: int
    val: Annotated[float, Field(gt=0, lt=1)]
    test: Annotated[float, Field(gt=0, lt=1)]
    file: str | None = None


class Crop(ConfigSection):
    size: Annotated[int, Field(ge=32)]
    margin: PositiveFloat
    align: bool
    template: (
        Annotated[list[Annotated[list[float], Field(min_length=2, max_length=2)]], Field(min_length=5, max_length=5)]
        | None
    )


class Input(ConfigSection):
    name: str
    frames: PositiveInt
    stride: PositiveInt
    extras: list[Literal["landmarks"]]


class Train(ConfigSection):
    steps: PositiveInt
    epochs: PositiveInt | None = None  # if set, `steps` is replaced once the data is prepared
    val_every: PositiveInt
    lr: PositiveFloat
    weight_decay: NonNegativeNumber
    betas: list[UnitFraction]
    monitor: str
    monitor_mode: Literal["min", "max"]
    workers: Count | Literal["auto"]
    eval_batch: PositiveInt | Literal["auto"]

    def describe_length(self) -> str:
        return f"{format_count(self.epochs, 'epoch')} ({self.steps} steps)" if self.epochs else f"{self.steps} steps"


class Debug(ConfigSection):
    name: str
    steps: PositiveInt
    val_every: PositiveInt
    eval_batches: PositiveInt
    repeated_batches: PositiveInt | None
    profiler: Literal["simple", "advanced", "pytorch"] | None


class DetectorOptions(ConfigSection):
    real: PositiveInt
    fake: PositiveInt
    fakes_from: list[str] | None
    balance: UnitFraction
    new_layer_lr: PositiveFloat
    score: Literal["softmax", "map"]
    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)]
    miss_rate: Annotated[float, Field(gt=0, lt=1)]
    verdict_files: Count
    robustness: bool | dict[str, list[float] | ComponentConfig]
    paired: bool = False
    breakdown: list[str] = []


class AttributionOptions(ConfigSection):
    unknown: list[str]
    reject_rate: Annotated[float, Field(ge=0, lt=1)]


class SelfBlend(ConfigSection):
    share: UnitFraction
    paired: bool
    splices: UnitFraction
    parts: UnitFraction
    flicker: UnitFraction


class GeneratorOptions(ConfigSection):
    width: Annotated[int, Field(ge=4)]
    batch: PositiveInt
    warp: bool
    corrects_warp: bool
    source_shape: bool
    source_texture: bool
    real_openings: bool
    face_model: str
    perceptual_weights: str
    perceptual_layers: Annotated[int, Field(ge=0, le=5)]


class SweepJobInfo(ConfigSection):
    """The names of a run's sweep and of its row in that sweep."""

    name: str
    row: str
