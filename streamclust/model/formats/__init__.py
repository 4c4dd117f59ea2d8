"""The versions of the model file. docs/model-format.md describes them."""
