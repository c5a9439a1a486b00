---
# With the count, a GPU that has left the PCI bus altogether is noticed too.
provision_gpu_count: 8
