"""Building blocks. Images are float [batch, 3, height, width] in 0 to 1."""
