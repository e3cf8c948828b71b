"""Print Markdown tables as their rows come."""


def heading(*titles):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def row(*cells):
    print(
        f"| {' | '.join(f'{c:.0%}' if isinstance(c, float) else '' if c is None else c for c in cells)} |", flush=True
    )
