"""The clustering methods, a folder for each family. `method.py` says what a method is."""
