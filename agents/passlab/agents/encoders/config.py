"""The options for an encoder's shape, and for training a network."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from passlab.settings import Settings


class EncoderConfig(Settings):
    checkpoint: str | None = None
    """The name or folder of a Hugging Face model to start from. It then decides the width, layers and heads."""
    width: PositiveInt = 64
    layers: int = Field(2, ge=0)
    heads: PositiveInt = 2

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self

    def check_checkpoint(self, tokens: int = 0) -> None:
        """Raises InputError if the checkpoint is missing, or is not an encoder that can read this many tokens."""
        if self.checkpoint:
            from passlab.agents.encoders.checkpoints import read_architecture

            read_architecture(self.checkpoint, tokens)


class TrainingConfig(Settings):
    epochs: PositiveInt = 8
    batch: PositiveInt = 16
    learning_rate: float = Field(2e-3, gt=0)
    """The peak rate, which follows a warm-up and then falls to zero along a cosine."""
    weight_decay: float = Field(0.05, ge=0)
    threads: PositiveInt = 1
    """How many threads torch uses when there is no GPU."""
