"""Small specs whose policies draw, keep a mode or never end."""

# To be busy for a quarter of the time, it accepts one job in three.
SERVICE = """
var busy: 0..1 = 0
action accept when busy == 0 { busy = 1; reward 2 }
action wait { busy = 0 }
criterion average
require rested: average(busy) <= 0.25
"""

# The odds change with the step.
LOW_WEAR = """
horizon 8
var s: 0..2 = 0
action work { s = uniform(0, 2); reward s; cost wear: 1 }
action rest { s = max(0, s - 1); reward 0.2 }
require low: total(wear) <= 3.3
"""

# It stays at the desk while that matters, and then patrols with a mode for each end.
PUT_OFF = """
grid 3 x 1
moves left, right, stay
slip 0.1 in place
start at (0, 0)
region west at (0, 0)
region desk at (1, 0) reward 1
region east at (2, 0)
discount 0.5
require patrol: (G F west) and (G F east)
"""

# A prize that is paid once counts for nothing. The shortcut has the same gain as the gamble, and a lower bias.
FUTURES = """
var place: {fork, steady, boom, bust} = fork
action settle when place == fork { place = steady; reward 1000 }
action shortcut when place == fork { place = draw(boom: 0.5, bust: else); reward -2 }
action gamble when place == fork { place = draw(boom: 0.5, bust: else) }
action live when place != fork { reward if place == steady then 1 else if place == boom then 3 else 0 }
criterion average
"""
