"""Compares recordings of a watched script, line by line.

`reading` makes a side of a recording. `matching` finds each statement's partner, `changes` sets
their costs against each other, `loops` tells whether the passes are alike, and `wording` says it.
"""
