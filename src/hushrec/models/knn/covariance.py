"""What can be believed of a noisy matrix of pairs of items."""

import numpy as np

from hushrec.models.memory import Matrix

_MOST_RANK = 64
# Nothing is believed until the top eigenvalue, squared, passes this many times what noise and chance could give.
_EVIDENCE_RANGE = (1.0, 1.4)
_DOUBT = 0.5  # given that, eigenvalues well inside the noise still hold some signal


def symmetric(pairs: Matrix, size: int) -> Matrix:
    matrix = np.zeros((size, size))
    matrix[np.tri(size, k=-1, dtype=np.bool_)] = pairs[:, 0]
    return matrix + matrix.T


def masses(matrix: Matrix, sigma: float, usual: Matrix, doubt: Matrix) -> Matrix:
    """The vector whose outer product the matrix would be if people had no tastes.

    `usual` is its direction by popularity, of which `doubt` is the relative error.
    """
    measured = matrix @ usual / np.maximum(1 - usual**2, 0.1)  # the diagonal is missing
    strength = max(float(measured @ usual), sigma, 1e-9)
    expected = strength * usual
    variance = expected**2 * (doubt**2 + 0.02**2)
    gain = variance / (variance + sigma**2 + (0.01 * expected) ** 2)
    return np.maximum(expected + gain * (measured - expected), 0.1 * expected) / np.sqrt(strength)


def low_rank(matrix: Matrix, sigma: float, usual: Matrix, people: float) -> tuple[Matrix, Matrix]:
    """The eigenvalues that stand out, and their axes, each shrunk by its doubt. Items are weighted as `usual` is.

    Noise alone, of variance v in each of n by n entries, gives eigenvalues of up to 2 sqrt(v n).
    """
    from scipy.linalg import eigh  # slow to load, and only this model needs it

    size = len(matrix)
    privacy_part = sigma**2 * size / (sigma**2 * size + 2 * people * np.sum(usual**4))
    reliability = usual**2 / (usual**2 + 0.1 * privacy_part / size)
    root = np.sqrt(reliability)
    strengths, axes = eigh(matrix * np.outer(root, root), subset_by_index=(max(size - _MOST_RANK, 0), size - 1))
    edge = 4 * (sigma**2 * np.sum(reliability**2) + 2 * people * np.sum((usual**2 * reliability) ** 2))
    trust = np.maximum(1 - _DOUBT * edge / np.maximum(strengths, 1e-9) ** 2, 0)
    trust *= np.interp(max(strengths[-1], 0) ** 2 / edge, _EVIDENCE_RANGE, (0, 1))
    return strengths[trust > 0], (axes * root[:, None] * np.sqrt(trust))[:, trust > 0]
