"""What generated code and the loops that run it agree on.

A generated function is called as `piece(at, ints, reals, maps)`. It starts at the segment numbered `at`, works on
two flat memories and a read-only one, and says why it stopped. The memories hold the state, every constant of the
spec and every table, so the source depends only on the shape of the spec.
"""

LARGEST = 2**63 - 1
SMALLEST = -(2**63)

# Why a piece stopped. A number from 0 up to PAUSED is a segment of another piece to go on from.
DONE = -1
PAUSED = 1 << 30  # plus the number of a draw, which wants a value
FAILED = -16  # minus the number of a fault

# Cells of `ints`
ACTION = 0
ANSWER = 1  # of a guard, or of the test for a terminal state
DRAWN = 2  # the value of the latest draw
LEAST = 3  # the smallest value that the pending draw can have
MOST = 4  # and the largest
STATE = 5  # the slots as the step changes them, then the slots as they were before it

# Cells of `reals`
WEIGHT = 0  # the probability of the path being run, by which it scales what it pays
ONE = 1  # as a float, or as a fraction in an exact model
TINY = 2  # stands for a positive probability that is too small for a float
PARAMETER = 3  # the chance of success of a binomial draw, or the mean of a Poisson draw
TURNOVER = 4  # the rewards of this step, added up without their signs
PAID = 5  # the reward of this step, then each cost account

# Kinds of draw
LISTED = 0
UNIFORM = 1
BINOMIAL = 2
POISSON = 3
