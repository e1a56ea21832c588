"""Fixed stylizers, which need no pretraining run, and the cache that they fill."""
