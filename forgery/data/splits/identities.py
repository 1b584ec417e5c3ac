"""Clustering and matching of face embeddings, for data without identity labels."""

import numpy as np

# Between 91 identities of the London set, the highest cosine similarity is 0.51. Within one, the median is 0.75.
SAME_IDENTITY_THRESHOLD = 0.55
MIN_MEAN_SIMILARITY = 0.42
ROWS_PER_BLOCK = 1024
MAX_NEIGHBOURS = 16


def cluster_identities(embeddings: np.ndarray) -> np.ndarray:
    """Return a cluster id for each row of `embeddings`. A row of zeros forms a singleton cluster.

    Pairs are merged in order of similarity, and only if the mean similarity between their clusters reaches
    `MIN_MEAN_SIMILARITY` (average linkage). Otherwise a few false matches would chain all rows into one cluster.
    """
    parents = np.arange(len(embeddings))
    sums = embeddings.astype(np.float32)
    sizes = np.ones(len(embeddings))

    def find_root(row: int) -> int:
        while parents[row] != row:
            row = parents[row]
        return row

    for pair in _find_similar_pairs(embeddings.astype(np.float32)):
        smaller, larger = sorted(map(find_root, pair), key=lambda row: sizes[row])
        if smaller != larger and sums[smaller] @ sums[larger] >= MIN_MEAN_SIMILARITY * sizes[smaller] * sizes[larger]:
            parents[smaller] = larger
            sums[larger] += sums[smaller]
            sizes[larger] += sizes[smaller]
    return np.fromiter(map(find_root, range(len(parents))), np.int64, len(parents))


def _find_similar_pairs(embeddings: np.ndarray) -> list[tuple[int, int]]:
    """Pair each row of `embeddings` with its nearest earlier rows, in descending order of similarity."""
    pairs = []
    for start in range(0, len(embeddings), ROWS_PER_BLOCK):
        end = start + ROWS_PER_BLOCK
        for row, similarities in enumerate(embeddings[start:end] @ embeddings[:end].T, start):
            matches = np.flatnonzero(similarities[:row] >= SAME_IDENTITY_THRESHOLD)
            neighbours = matches[np.argsort(-similarities[matches])[:MAX_NEIGHBOURS]]
            pairs += [(-similarities[neighbour], row, int(neighbour)) for neighbour in neighbours]
    return [(row, neighbour) for _, row, neighbour in sorted(pairs)]


def find_nearest_matches(embeddings: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return, for each of `embeddings`, the index of the nearest of `references` with the same identity, or -1."""
    indices = np.full(len(embeddings), -1)
    if not len(references):
        return indices
    for start in range(0, len(embeddings), ROWS_PER_BLOCK):
        block = slice(start, start + ROWS_PER_BLOCK)
        similarities = embeddings[block] @ references.T
        indices[block] = np.where(similarities.max(axis=1) >= SAME_IDENTITY_THRESHOLD, similarities.argmax(axis=1), -1)
    return indices
