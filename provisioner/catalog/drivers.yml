---
# What `auto` tries for a new node, in order.
preferred: [580, 595, 620, 550, 535, 470]
# Branches that NVIDIA still maintains. An older one that is not listed gets a warning.
maintained: [580, 595, 615, 620]
first_open: 515
# Before this branch the open modules refuse GeForce and workstation GPUs.
first_open_for_all: 545
last_proprietary: 610
