"""Assignment of faces to the train, val and test splits, and the leakage audit."""
