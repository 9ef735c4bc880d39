"""Who supplies the blocks of rows: an array, files, a device or a Dask cluster."""
