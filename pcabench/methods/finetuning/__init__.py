"""Text classification with transformers: fine-tuning, augmentation and distillation."""
