"""All that a reviewer must read to believe the guarantee.

In reading order: `bounding`, `noise`, `accounting`, `budget`, `selection`, `ledger`, `statement`.
"""
