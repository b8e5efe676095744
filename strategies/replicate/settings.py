"""The settings of `replicate`."""

from pydantic import Field

from strategies.settings import SeededSettings


class ReplicateSettings(SeededSettings):
    replicate_perplexity: float = Field(30, ge=2, le=200, description="Neighbours that t-SNE keeps close.")
    replicate_damping: float = Field(0.9, ge=0.5, le=0.99, description="Damping of affinity propagation.")
