"""Name resolution: what each use of a name stands for. Nothing is evaluated, and a fault stops nothing."""
