"""Class labels, whole or partial: predict the missing ones, and choose neighbours by them."""
