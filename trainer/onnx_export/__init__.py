"""Writes policy files: from a trained network, or around an external ONNX model."""
