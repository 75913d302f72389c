"""Follows array code, from PyTorch or ONNX, and finds the layers that it amounts to."""
