"""Read inventories, host lists and variable files, however people have written them."""
