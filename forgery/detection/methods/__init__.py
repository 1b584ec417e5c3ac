"""Published detectors that need a dedicated model class. Their configs are in conf/method/."""
