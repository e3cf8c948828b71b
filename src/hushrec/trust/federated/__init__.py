"""Histories stay on people's devices, and the server sees only masked vectors and noisy sums.

Nothing here does input or output. The simulation and the processes of `hushrec.fed` both run these functions.
"""
