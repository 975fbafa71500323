"""A table as it arrived: named columns of cells that have no types yet."""
