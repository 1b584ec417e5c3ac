"""The sample dataset: rendered synthetic identities and their fakes."""
