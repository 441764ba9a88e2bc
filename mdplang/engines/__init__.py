"""An engine takes a problem to an answer: it plans, has the checker judge the proposal, and explains."""
