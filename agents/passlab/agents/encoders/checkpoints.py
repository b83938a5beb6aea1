"""Loads pre-trained encoders from the Hugging Face hub or from a folder, without running any of their own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers

from passlab.agents.encoders.inference import FIRST_POSITION
from passlab.errors import InputError

transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


@contextmanager
def _as_input_error(checkpoint: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The errors of the hub and of the file readers share no other base class.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"cannot start from the checkpoint '{checkpoint}' ({cause}): "
            "give another model's name or folder, or encoder.checkpoint=null to start from scratch"
        ) from None


def read_architecture(checkpoint: str, tokens: int) -> Any:
    """Reads only the model's small config file. Raises InputError unless it is an encoder for this many tokens."""
    with _as_input_error(checkpoint):
        config = transformers.AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
            raise ValueError(f"it is a {config.model_type}, and not an encoder like RoBERTa or BERT")
        if tokens + FIRST_POSITION > config.max_position_embeddings:
            raise ValueError(f"it reads {config.max_position_embeddings - FIRST_POSITION} tokens: lower `window`")
    return config


def load_pretrained(checkpoint: str, tokens: int) -> Any:
    config = read_architecture(checkpoint, tokens)
    with _as_input_error(checkpoint):
        return transformers.AutoModel.from_pretrained(
            checkpoint, config=config, trust_remote_code=False, dtype="float32"
        )
