"""Wraps an ONNX policy from another library into a policy file."""
