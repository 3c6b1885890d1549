"""Gives Student's t without numpy or scipy, for both the analysis and the worker."""

_FIRST_TEN = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


def t_975(freedom: int) -> float:
    """Returns the 97.5% point. Past the table, a series in 1/freedom is good to 0.001."""
    if freedom <= len(_FIRST_TEN):
        return _FIRST_TEN[freedom - 1]
    return 1.959964 + 2.372272 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3
