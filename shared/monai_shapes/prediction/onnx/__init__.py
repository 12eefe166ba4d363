"""Predicting on ONNX Runtime. Only `exporting` imports PyTorch."""
