"""The peers' side of each job.

These modules also run in the peers' timed processes. So they never import streamclust, and import
each peer only where it is used.
"""
