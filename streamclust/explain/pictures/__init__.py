"""The plots. Each is laid out once, as `Chart`s, which `svg` and `figures` only draw.

So the report needs no plotting library, and shows the same as the matplotlib figures do. Only
the histograms on its cards, which have no figure, are drawn directly.
"""
