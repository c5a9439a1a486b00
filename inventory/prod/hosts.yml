---
# An example: put your own machines here. Every host is a node, and provision finds out by itself
# which of them have GPUs. The groups only decide which settings apply.
all:
  children:
    training:
      hosts:
        gpu[01:04].example:
    management:
      hosts:
        master.example:
