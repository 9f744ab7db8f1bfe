"""Two published models, for the lesson on pretrained weights. With the imports changed, PyTorch runs them too."""
