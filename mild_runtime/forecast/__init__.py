"""Features, the ONNX bundle and alerts."""
