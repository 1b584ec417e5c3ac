"""Model files: downloads, timm weights and ONNX Runtime sessions."""
