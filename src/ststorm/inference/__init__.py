"""The saved model, and using it."""
