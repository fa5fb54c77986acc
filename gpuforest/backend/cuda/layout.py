"""How work is cut into blocks. Like the constants, each number reaches the CUDA source as a macro."""

THREADS = 256
GRADIENT_TILE = 28  # With its halo, a tile is as wide as a warp.
BOX_TILE = 32
CROP_PIXELS = 4
PRODUCT_THREADS = 128  # Also the rows of a product that one block makes.
ATTENTION_KEY, ATTENTION_SPAN = 16, 32  # The widest key, and the values, that a thread keeps in registers.

# Blocks that sum maps in shared memory are large, since few of them fit on a multiprocessor.
BAND_THREADS = 512
BAND_CELLS = 96 * 96
BAND_POINTS = 128
