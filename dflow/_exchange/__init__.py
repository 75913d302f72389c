"""Models to and from PyTorch, Keras and ONNX. docs/import-and-export.md gives the rules."""
