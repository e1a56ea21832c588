"""Features, probes, fine-tuning and the protocols that score them."""
