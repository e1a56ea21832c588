"""From files to a packed store of images, their labels, splits and batched views."""
