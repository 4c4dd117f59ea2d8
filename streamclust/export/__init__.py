"""A model as SQL, ONNX or JSON, to label rows where streamclust does not run.

`recipe` gathers the figures that labelling needs, and is what JSON holds. `steps` turns them into
one expression from raw columns to the cluster's id. The SQL and ONNX writers know only how to
spell its operations.
"""
