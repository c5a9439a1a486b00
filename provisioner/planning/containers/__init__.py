"""GPUs in containers: the engines, the NVIDIA Container Toolkit and the test image."""
