"""What folder names and label tables say about each image."""
