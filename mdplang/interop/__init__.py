"""Models and policies to and from other libraries and formats."""
