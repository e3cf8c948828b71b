"""`hushrec compare`: what privacy costs on one log, and where the budget is best spent."""
