"""Options of `fit`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from thinkdial.options.base import Location, Real, Text, Whole, as_list
from thinkdial.options.judging import JudgeOptions


class FitOptions(JudgeOptions):
    """How a pack is learned."""

    data: Annotated[tuple[Location, ...], BeforeValidator(as_list)] = ()
    """A file of questions or traces, or a hub data set as NAME[:CONFIG[:SPLIT]]. Default: the
    GSM8K and MATH training sets."""
    column: Text | None = None
    """The column that holds the questions, if it is not found."""
    limit: Whole = Field(default=500, ge=1)
    """The most problems, drawn at random and evenly from the data."""
    store: Location | None = None
    """The folder for collected traces. Default: the pack's path with .store added."""
    stage: Literal[
        "all",
        "length",
        "collect",
        "train",
        "steering",
        "sae",
        "recall",
        "effect",
        "correction",
        "calibrate",
    ] = "all"
    """length is collect and train. steering is sae, recall, effect, correction and the router; the
    name of one of those stops after it. calibrate measures auto."""
    thinking_cap: Whole = Field(default=3072, ge=8)
    """Thinking is cut off here, and the trace is fitted as censored."""
    answer_cap: Whole = Field(default=1024, ge=1)
    """The most tokens in a collected answer."""
    predictor: Literal["compact", "text", "linear", "bert"] | None = None
    """bert and linear are the paper's predictor and its ablation. Default: compact, or text where
    there are no hidden states."""
    hold_out: Text | None = None
    """Score the predictor on this one of the data, having trained it on the others."""
    epochs: Whole | None = Field(default=None, ge=1)
    """The most passes over the examples. Default: the predictor's own."""
    seed: Whole = Field(default=0, ge=0, lt=2**32)
    """For the choice of problems, the traces and the training."""
    sae: Location | None = None
    """A published SAE to use, as a path or as REPOSITORY[:PATH] on the hub. Default: train one."""
    sae_features: Whole | None = Field(default=None, ge=1, le=2**21)
    """The trained SAE's size. Default: four times the model's width."""
    sae_tokens: Whole | None = Field(default=None, ge=1)
    """How many residuals it is trained on. Default: one pass over the store."""
    chat: Location | None = None
    """A file or hub data set of general conversations to train the SAE on too."""
    chat_share: Real = Field(default=0.5, gt=0, le=0.9)
    """Their share of its training."""
    strategies: Location | None = None
    """A TOML file of strategies to add to the five built in."""
    steering: Literal["gated", "constant"] = "gated"
    """The kind of steering under which features are ranked."""
    candidates: Whole = Field(default=8, ge=1)
    """Recalled features tried at a time for each strategy."""
    contexts: Whole = Field(default=10, ge=1)
    """Traces on which each one's strength and effect are measured."""
    steer_tokens: Whole = Field(default=128, ge=1)
    """The length of those trial turns."""
    least_effect: Real = Field(default=0.5, ge=-1, le=1)
    """The causal effect that a feature must reach."""
    finalists: Whole = Field(default=4, ge=1)
    """Features of each strategy that are tried on wrong answers."""
    wrong_answers: Whole = Field(default=60, ge=2)
    """How many wrong answers rank them and train the router."""
    turn_tokens: Whole = Field(default=512, ge=1)
    """The longest turn there."""
    features_kept: Whole = Field(default=3, ge=1)
    """Features of each strategy that go into the pack."""
    calibration_problems: Whole = Field(default=150, ge=1)
    """How many more problems of the data auto is calibrated on."""
