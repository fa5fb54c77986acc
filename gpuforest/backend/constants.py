"""Numbers that the Numba and the CUDA kernels must share. Each reaches the CUDA source as a macro."""

# Columns of an image view: where pixel (0, 0) would lie, steps in bytes, and the inclusive window to read.
VIEW_ADDRESS, VIEW_ROW_STEP, VIEW_PIXEL_STEP, VIEW_CHANNEL_STEP = 0, 1, 2, 3
VIEW_LEFT, VIEW_TOP, VIEW_RIGHT, VIEW_BOTTOM = 4, 5, 6, 7
VIEW_COLUMNS = 8

TRANSFORM_BITS = 16  # Fixed point of crop coordinates.
COORDINATE_LIMIT = 1 << 22  # Floats are clamped to this before they become fixed point; NaN becomes its negative.
BLEND_BITS = 6  # Fixed point of bilinear weights.
# A crop that steps over more source pixels than these averages 2x2 or 3x3 bilinear taps.
TWO_TAPS_STEP, THREE_TAPS_STEP = 2, 7
# A colour crop takes one more tap a side for each pixel of its step past this many 256ths, while int32 holds the sum.
TAP_SLACK, MOST_TAPS = 32, 32

ORIENTATIONS = 8
MAGNITUDE_PLANE, LUMA_PLANE = 8, 9
GRADIENT_PLANES = 10
GRADIENT_FLOOR = 192  # Added to the local magnitude, so that noise on flat skin is not blown up.

FACE_PLANES = 7  # Normalised luma, two chromas, colour distance, hull distance, x, y.
HULL_SIDES = 16
HULL_BITS = 8  # Fixed point of the hull's normals and offsets.

# Columns of a node. A leaf has the complement of its number as its child, and LEAF_THRESHOLD.
LEAF_THRESHOLD = 256  # Above every difference of two bytes.
NODE_OFFSET_A, NODE_OFFSET_B, NODE_THRESHOLD, NODE_CHILD = 0, 1, 2, 3

SCAN_FLOOR = 32  # The same, for the detector. It is so low that a dark face looks like a bright one.
SCAN_PLANES = GRADIENT_PLANES + 1  # The last is zero, for the tests that read one plane alone.
SCAN_REACH = 7  # Cells from a window's centre to its edge.
SCAN_DEPTH = 3  # A cascade's trees are all complete, and this deep.
SCAN_LIMIT = 10000  # No sum of a cascade's leaves, and no rejection threshold, is further from 0.
SCAN_REJECTED = -3 * SCAN_LIMIT  # No leaf lifts this to a rejection threshold.

# Columns of a cascade's split: the plane, row and column of each of its two reads, and its threshold.
SPLIT_A, SPLIT_B, SPLIT_THRESHOLD, SPLIT_COLUMNS = 0, 3, 6, 7
PEAK_TILE, PEAK_CASCADE, PEAK_ROW, PEAK_COLUMN, PEAK_SCORE, PEAK_COLUMNS = 0, 1, 2, 3, 4, 5

PATCH_CHANNELS = 16  # Four for each of 2x2 pixels.
PATCH_RADIUS = 3  # Of the box over which a patch's local contrast is measured.
PATCH_SPREAD = 28  # The levels that a patch's mean deviation is stretched to.
LARGEST_PATCH = 64

# Columns of a vote. A leaf's votes are sorted by distance, and a weight of 0 ends them.
VOTE_POINT, VOTE_X, VOTE_Y, VOTE_WEIGHT, VOTE_SQUARED_DISTANCE, VOTE_COLUMNS = 0, 1, 2, 3, 4, 5
VOTE_BITS = 2  # Fixed point of vote offsets and of the origins of Hough maps.

MODE_BITS = 6  # Fixed point of mean-shift positions.
MODE_STEPS = 8
FALLOFF_STEPS = 32  # Entries of the Gaussian table for each squared bandwidth.
FALLOFF_LENGTH = 4 * FALLOFF_STEPS

LOGIT_LIMIT = 60  # Keeps attention's `exp` finite, and costs less than taking off each row's maximum.
