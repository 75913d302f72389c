"""Models as ONNX graphs. Between layers, the steps past a row's end may hold anything."""
