"""Network layers, their implementations and their stored weights."""
