"""The framework checks: PyTorch and TensorFlow on a verified node."""
