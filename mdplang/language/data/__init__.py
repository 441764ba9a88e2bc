"""CSV files: their rows and columns, the numbers in them, and their keys."""
