"""Loading, running and saving the language model."""
