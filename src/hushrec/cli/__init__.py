"""Arguments and printing. The work is done by the functions that Python users call."""
