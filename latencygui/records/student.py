"""Student's t, here because both the analysis and the worker need it."""

# At 97.5%, for 1 to 10 degrees of freedom.
T_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
