"""The options of an encoder, and of training one."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from passlab.settings import Settings


class EncoderConfig(Settings):
    checkpoint: str | None = None
    """A Hugging Face model's name or folder to start from, which then decides the three sizes."""
    width: PositiveInt = 64
    layers: int = Field(2, ge=0)
    heads: PositiveInt = 2

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class TrainingConfig(Settings):
    epochs: PositiveInt = 8
    batch: PositiveInt = 16
    learning_rate: float = Field(2e-3, gt=0)
    """Its peak, after a warm-up. It then falls to zero along a cosine."""
    weight_decay: float = Field(0.05, ge=0)
    threads: PositiveInt = 1
    """For torch, without a GPU."""
