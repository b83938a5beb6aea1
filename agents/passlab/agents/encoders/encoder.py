"""A transformer encoder in torch: a new RoBERTa, or a pre-trained model that gets a new embedding layer."""

import json
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from passlab.agents.agent import Arrays
from passlab.agents.encoders.checkpoints import load_pretrained
from passlab.agents.encoders.config import EncoderConfig
from passlab.agents.encoders.inference import ARCHITECTURE, FIRST_POSITION


class Encoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        model.pooler = None
        self.model = model
        self.width = int(model.config.hidden_size)

    @classmethod
    def new(cls, config: EncoderConfig, vocabulary: int, length: int) -> Encoder:
        """An encoder for `vocabulary` kinds of token, which reads up to `length` tokens at once."""
        if config.checkpoint:
            model = load_pretrained(config.checkpoint, length)
            pretrained = model.get_input_embeddings()
            embeddings = nn.Embedding(vocabulary, pretrained.embedding_dim)
            nn.init.normal_(embeddings.weight, std=pretrained.weight.std().item())
            model.set_input_embeddings(embeddings)
            model.config.vocab_size = vocabulary
            return cls(model)
        return cls._untrained(
            model_type="roberta",
            vocab_size=vocabulary,
            hidden_size=config.width,
            num_hidden_layers=config.layers,
            num_attention_heads=config.heads,
            intermediate_size=2 * config.width,
            max_position_embeddings=FIRST_POSITION + length,
            hidden_act="relu",
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
            initializer_range=config.width**-0.5,
        )

    @classmethod
    def shaped_like(cls, weights: Arrays) -> Encoder:
        """An untrained encoder with the architecture that is stored in the weights. It needs no checkpoint."""
        return cls._untrained(**json.loads(weights[ARCHITECTURE].tobytes()))

    @classmethod
    def _untrained(cls, **architecture: Any) -> Encoder:
        auto_model: Any = transformers.AutoModel
        model = auto_model.from_config(transformers.AutoConfig.for_model(**architecture))
        model.get_input_embeddings().padding_idx = None  # A checkpoint's padding token means nothing here.
        return cls(model.float())

    def architecture(self) -> Arrays:
        """The architecture as JSON, to be stored with the weights."""
        settings = {key: value for key, value in self.model.config.to_dict().items() if not key.startswith("_")}
        return {ARCHITECTURE: np.frombuffer(json.dumps(settings).encode(), np.uint8)}

    @property
    def embeddings(self) -> nn.Embedding:
        embeddings: nn.Embedding = self.model.get_input_embeddings()
        return embeddings

    def forward(self, embedded: Tensor, visible: Tensor | None = None, prefix: int = 0) -> Tensor:
        """`visible` says which tokens each token may attend to. The first `prefix` tokens share one position."""
        positions = torch.arange(embedded.shape[1], device=embedded.device) - prefix + FIRST_POSITION
        positions[:prefix] = 0
        # Every kind of attention in `transformers` accepts a mask that is added to the scores.
        mask = None if visible is None else torch.where(visible, 0.0, -1e9)[:, None]
        hidden: Tensor = self.model(inputs_embeds=embedded, attention_mask=mask, position_ids=positions[None])[0]
        return hidden
