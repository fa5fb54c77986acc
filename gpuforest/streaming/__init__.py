"""Predicting from long runs of images, in bounded memory."""
