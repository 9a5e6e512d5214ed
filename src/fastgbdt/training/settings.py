"""What the boosting loop needs to know, with every "auto" already decided."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Settings:
    learning_rate: float = 0.1
    init: Literal["auto", "zero"] = "auto"
    split_method: Literal["exact", "hist"] = "hist"
    max_bins: int = 255
    split_criterion: Literal["newton", "gradient"] = "newton"
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    min_split_gain: float = 0.0
    ccp_alpha: float = 0.0
    l2_regularization: float = 0.0
    l1_regularization: float = 0.0
    max_delta_step: float | None = None
    leaf_smoothing: float = 0.0
    threshold_noise: float = 0.0
    subsample: float = 1.0
    max_features: float = 1.0
    multi_strategy: Literal["per_class", "vector"] = "per_class"
    monotonic_cst: tuple[int, ...] | None = None  # a sign per column
    interaction_cst: tuple[tuple[int, ...], ...] | None = None  # groups that cover every column
    seed: int = 0
    member: int = 0  # its place in a blend, whose members draw apart
    n_threads: int = 1
