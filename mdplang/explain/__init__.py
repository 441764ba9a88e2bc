"""Why the answer is what it is, and warnings about specs that run but may not say what was meant."""
