"""Images, video, data sets, results and model files."""
