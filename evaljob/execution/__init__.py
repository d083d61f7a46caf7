"""Survey, shard plan, the Dask graph and clusters. The only package that imports Dask."""
