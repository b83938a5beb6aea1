"""Builds encoders from `transformers`: a new RoBERTa, or a checkpoint with a new embedding layer."""

import json
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from passlab.agents.agent import Arrays
from passlab.agents.encoders.config import EncoderConfig
from passlab.agents.encoders.inference import ARCHITECTURE, FIRST_POSITION
from passlab.errors import InputError

transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]


class Encoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.width = model, int(model.config.hidden_size)
        model.pooler = None

    @classmethod
    def new(cls, config: EncoderConfig, vocabulary: int, length: int) -> "Encoder":
        if config.checkpoint:
            return cls(_pretrained(config.checkpoint, vocabulary, length))
        architecture = {
            "vocab_size": vocabulary,
            "hidden_size": config.width,
            "num_hidden_layers": config.layers,
            "num_attention_heads": config.heads,
            "intermediate_size": 2 * config.width,
            "max_position_embeddings": FIRST_POSITION + length,
            "hidden_act": "relu",
            "hidden_dropout_prob": 0.0,
            "attention_probs_dropout_prob": 0.0,
            "initializer_range": config.width**-0.5,
        }
        return cls._of({"model_type": "roberta", **architecture})

    @classmethod
    def _of(cls, architecture: dict[str, Any]) -> "Encoder":
        automatic: Any = transformers.AutoModel
        model = automatic.from_config(transformers.AutoConfig.for_model(**architecture))
        model.get_input_embeddings().padding_idx = None  # a checkpoint's padding token means nothing here
        return cls(model.float())

    @classmethod
    def shaped_like(cls, arrays: Arrays) -> "Encoder":
        """Untrained, and with the architecture that `describe` gave. It needs no checkpoint."""
        return cls._of(json.loads(arrays[ARCHITECTURE].tobytes()))

    def describe(self) -> Arrays:
        architecture = {k: v for k, v in self.model.config.to_dict().items() if not k.startswith("_")}
        return {ARCHITECTURE: np.frombuffer(json.dumps(architecture).encode(), np.uint8)}

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.model.get_input_embeddings()(ids)
        return embedded

    def forward(self, embedded: Tensor, visible: Tensor | None = None, prefix: int = 0) -> Tensor:
        """`visible` says which tokens each may attend to. The first `prefix` tokens all have the same position."""
        positions = torch.arange(embedded.shape[1], device=embedded.device) - prefix + FIRST_POSITION
        positions[:prefix] = 0
        # Added to the scores, which every kind of attention in `transformers` takes.
        mask = None if visible is None else torch.where(visible, 0.0, -1e9)[:, None]
        hidden: Tensor = self.model(inputs_embeds=embedded, attention_mask=mask, position_ids=positions[None])[0]
        return hidden


def _pretrained(checkpoint: str, vocabulary: int, length: int) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
            raise ValueError(f"it is a {config.model_type}, and not an encoder like RoBERTa or BERT")
        if length + FIRST_POSITION > config.max_position_embeddings:
            raise ValueError(f"it reads {config.max_position_embeddings - FIRST_POSITION} tokens: lower `window`")
        model = transformers.AutoModel.from_pretrained(checkpoint, trust_remote_code=False, dtype=torch.float32)
    except Exception as error:  # the hub's and the readers' errors share no other base class
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"cannot start from the checkpoint '{checkpoint}' ({cause}): "
            "give another model's name or folder, or encoder.checkpoint=null to start from scratch"
        ) from None
    old = model.get_input_embeddings()
    model.set_input_embeddings(new := nn.Embedding(vocabulary, old.embedding_dim))
    nn.init.normal_(new.weight, std=old.weight.std().item())
    model.config.vocab_size = vocabulary
    return model
