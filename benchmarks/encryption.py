"""What one device pays to hide a `knn` matrix by masks, beside two kinds of homomorphic encryption, in one run."""

import statistics
import time

import numpy as np
import phe
import tenseal
from federated import one_round

VALUES = 500 * 499 // 2
SLOTS, PLAIN_MODULUS = 4096, 4_294_828_033  # a prime of 32 bits, as wide as a masked word, that allows batching
KEY_BITS = 3072  # as hard to break as the masks' 128-bit keys


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def lattice(words):
    context = tenseal.context(tenseal.SCHEME_TYPE.BFV, SLOTS, PLAIN_MODULUS, n_threads=1)
    parts = [words[first : first + SLOTS].tolist() for first in range(0, len(words), SLOTS)]
    sent, on_device = timed(lambda: [tenseal.bfv_vector(context, part).serialize() for part in parts])
    totals = [tenseal.bfv_vector_from(context, part) for part in sent]
    _, on_server = timed(
        lambda: [t.add_(tenseal.bfv_vector_from(context, p)) for t, p in zip(totals, sent, strict=True)]
    )
    assert totals[0].decrypt() == (2 * words[:SLOTS]).tolist()
    return {"device": on_device, "server": on_server, "bytes": sum(map(len, sent))}


def paillier(words, key, sample=20):
    """Words are packed side by side. A sample of the ciphertexts is timed, since all cost the same."""
    each = KEY_BITS // 32 - 1
    count, packed = -(-len(words) // each), int.from_bytes(words[:each].astype("<u4").tobytes(), "little")
    sent, on_device = timed(lambda: [phe.EncryptedNumber(key, key.raw_encrypt(packed)) for _ in range(sample)])
    _, on_server = timed(lambda: [one + one for one in sent])
    return {"device": on_device * count / sample, "server": on_server * count / sample, "bytes": count * KEY_BITS // 4}


def main():
    words, (key, _) = (
        np.random.default_rng(0).integers(2**15, size=VALUES),
        phe.generate_paillier_keypair(None, KEY_BITS),
    )
    ways = {
        "masks": lambda: one_round(VALUES),
        "BFV, by TenSEAL": lambda: lattice(words),
        "Paillier, by phe": lambda: paillier(words, key),
    }
    print("| way | CPU time on a device | on the server's side | upload |\n|---|---|---|---|")
    for name, way in ways.items():
        runs = [way() for _ in range(5)]
        device, server, size = (statistics.median(run[part] for run in runs) for part in ("device", "server", "bytes"))
        print(f"| {name} | {device * 1e3:,.2f} ms | {server * 1e3:,.2f} ms | {size / 1e6:.2f} MB |", flush=True)


if __name__ == "__main__":
    main()
