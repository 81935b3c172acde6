"""Fine-tuning of a pretrained CNN."""

from elsewise.images.training.transfer import finetune, prune

__all__ = ["finetune", "prune"]
