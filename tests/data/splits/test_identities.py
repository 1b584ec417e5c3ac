import numpy as np

from forgery.data.splits.identities import cluster_identities


def test_false_matches_do_not_merge_identity_clusters():
    rng = np.random.default_rng(0)
    centroids = rng.normal(size=(60, 128))
    views = np.repeat(centroids, 6, axis=0) + 0.55 * rng.normal(size=(360, 128))
    false_matches = centroids[:-1] + centroids[1:]  # each matches two identities
    embeddings = np.vstack([views, false_matches])
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    cluster_ids = cluster_identities(embeddings)[:360].reshape(60, 6)
    assert (cluster_ids == cluster_ids[:, :1]).all()
    assert len(set(cluster_ids[:, 0])) == 60
