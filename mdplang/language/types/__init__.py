"""Type inference on the tree as it was written, with its arrays and loops. A fault stops nothing."""
