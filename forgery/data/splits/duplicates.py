"""Detection of duplicate and near-duplicate images in O(n log n) time."""

import cv2
import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

# Of 256 bits. A resized or recompressed copy differs in a few bits, and a different image in many more.
MAX_HAMMING_DISTANCE = 16
PERCEPTUAL_HASH_COLUMNS = [f"fingerprint{word}" for word in range(4)]  # the manifest stores a hash as four uint64
SORT_COUNT = 12
NEIGHBOUR_COUNT = 2


def compute_perceptual_hash(thumbnail: np.ndarray) -> bytes:
    """Return 256 bits that mark which of the 16×16 lowest DCT coefficients of `thumbnail` exceed their median."""
    coefficients = cv2.dct(thumbnail.astype(np.float32))[:16, :16]
    return np.packbits(coefficients > np.median(coefficients)).tobytes()


def cluster_near_duplicates(hashes: np.ndarray) -> np.ndarray:
    """Return a cluster id for each of the (N, 32) uint8 perceptual `hashes`.

    The hashes are sorted repeatedly by 8 random bytes, so near-duplicates are likely to be neighbours at least once.
    """
    words = np.ascontiguousarray(hashes).view(np.uint64)
    rng = np.random.default_rng(0)
    edges = []
    for _ in range(SORT_COUNT):
        order = np.argsort(np.ascontiguousarray(hashes[:, rng.permutation(32)[:8]]).view(">u8").ravel())
        sorted_words = words[order]
        for offset in range(1, NEIGHBOUR_COUNT + 1):
            distances = np.bitwise_count(sorted_words[offset:] ^ sorted_words[:-offset]).sum(axis=1)
            matches = np.flatnonzero(distances <= MAX_HAMMING_DISTANCE)
            edges.append(np.stack([order[matches], order[matches + offset]]))
    return label_connected_components(np.concatenate(edges, axis=1), len(words))


def label_connected_components(edges: np.ndarray, node_count: int) -> np.ndarray:
    """Return the component id of each of `node_count` nodes in the undirected graph with the (2, N) `edges`."""
    adjacency = coo_matrix((np.ones(edges.shape[1], bool), edges), (node_count, node_count))
    return connected_components(adjacency, directed=False)[1]
