"""The costly ways to classify texts: fine-tuning, augmentation and distillation."""
