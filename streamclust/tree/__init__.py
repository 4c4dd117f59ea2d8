"""The CF-tree of BIRCH (Zhang, Ramakrishnan and Livny, 1996), built a block of rows at a time."""
