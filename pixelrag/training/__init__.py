"""LoRA fine-tuning of an encoder or a reader, on one or many devices."""
