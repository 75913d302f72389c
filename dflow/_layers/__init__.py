"""The inputs, layers and joins. Each keeps its options, shape rule and parameters together."""
