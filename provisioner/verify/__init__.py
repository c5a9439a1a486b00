"""Judge the evidence that a node works. No I/O."""
