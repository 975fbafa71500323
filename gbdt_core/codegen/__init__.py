"""The builders of ONNX graphs and of SQL, which the exports write into."""
