"""ST-STORM (arXiv 2604.16086): a style branch, a content branch, and a generator between them."""
