"""Works out the statistics of samples: steady state, the knee, intervals and ratios."""
