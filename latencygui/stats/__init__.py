"""Pure statistics: steady state, the knee, intervals and ratios."""
