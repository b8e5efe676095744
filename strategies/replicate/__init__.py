"""The index replicated weekly by the exemplars of a t-SNE map."""
