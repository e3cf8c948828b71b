"""Each device randomises its own report, so nobody else ever holds the truth. A person answers once.

Nothing here does input or output. The simulation and the processes of `hushrec.fed` both run these functions.
"""
