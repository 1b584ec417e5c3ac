import numpy as np

from forgery.data.splits.duplicates import MAX_HAMMING_DISTANCE, cluster_near_duplicates


def test_near_duplicate_hashes_are_clustered_without_false_matches():
    rng = np.random.default_rng(0)
    bits = rng.random((20000, 256)) < 0.5
    for row in range(200):
        bits[row] = bits[row + 200] ^ (rng.permutation(256) < MAX_HAMMING_DISTANCE // 2)
    cluster_ids = cluster_near_duplicates(np.packbits(bits, axis=1))
    assert (cluster_ids[:200] == cluster_ids[200:400]).mean() > 0.98
    assert len(set(cluster_ids[200:])) == 19800
