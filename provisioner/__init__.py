"""Turn bare Linux machines into verified NVIDIA GPU nodes."""
