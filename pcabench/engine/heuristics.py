"""The thresholds that choose between methods. None moves an answer beyond its tolerance.

Each stands with the case that justifies it: a row of docs/speed.md, or a shape. "1.5x" is how
much longer that case takes without the method, on two CPU cores.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """What differs between a CPU and an accelerator."""

    threaded: bool
    """We share out the work ourselves, and passes over the rows cost more than small algebra."""
    cached_values: int
    """So many values are best worked on at a time."""
    least_iterated: int
    """Below this size a complete eigensolver beats Lanczos (pca-bert 1.5x, pca-wide 2.8x)."""
    least_in_float32: float
    """From this size on, the complete eigensolver runs in float32 (pca-wide-all 1.5x)."""
    lanczos_blocks: tuple[tuple[int, int], ...]
    """Pairs of a least k and a block width. Narrow blocks need fewest products in all."""
    speed: int
    """Of products with the rows, in CPUs."""
    waiting: float
    """What a pass costs however few the rows, in a CPU's operations."""


HOST = Tuning(True, 2**17, 256, 80, ((0, 4), (5, 8), (25, 16)), 1, 4e7)
DEVICE = Tuning(False, 2**27, 2049, float("inf"), ((0, 16), (17, 32), (33, 64)), 30, 1e8)

# Products on the CPU

SMALL_PRODUCT = 1_000_000
"""OpenBLAS's AVX-512 kernels do this many multiplications without repacking (transform-k2 2.2x)."""
NARROW = 88
"""Up to this width, rows are joined and multiplied in stacks (pca-narrow 1.2x and 1.3x)."""
MIN_MULTIPLIED = 2**24
"""Between calls of fewer multiplications, threads queue for the GIL (pca-narrow)."""
SCATTER_ROWS = 768
"""The fewest rows centred and multiplied at a time (pca-200k with AVX2, 448: 1.08x)."""
MIN_TILED_ROWS = 900
"""From so many, the scatter is a stack of small products (pca-200k 1.1x)."""
INT8_RUN_ROWS, INT8_CHUNK_ROWS, MIN_INT8_BLOCK = 4160, 256, 2048
"""Rows in 8 bits: multiplied at a time, rounded at a time, and the fewest in a block (pca-200k)."""
INT8_SPEED = 2
"""Of a whole pass, beside float32's (pca-200k)."""
MAX_BEYOND_INT8 = 0.3
"""A block with a larger share of its first rows out of range is quicker in float32."""
PRODUCT_PER_THREAD = 1.2e7
"""The multiplications that repay waking a thread (pca-bert)."""
SCATTER_PER_CORE, ROWS_PER_ADDITION = 7.5e7, 100
"""A core needs so much to do, and so many rows for each square that it leaves (pca-2000)."""
CORES_PER_ADDER = 16
"""Adding a block's square takes about a sixtieth of the time of making it from 8,192 rows."""
MAPPED_PER_CORE, MAPPED_ROWS_PER_CORE = 1.5e7, 128
"""The same for a projection (transform of 2,000 x 384)."""
VALUES_PER_CORE = 1.1e6
"""Fewer values are read before another thread has woken (logistic-bert)."""
FEW_ROWS = 32
"""So few are multiplied before a source could be set up (transform-one-row)."""
MIN_SHARED = 320
"""From this size, two steps of the complete eigensolver run side by side (pca-wide-all 1.2x)."""
ONE_THREAD_SIZE = 1024
"""Up to this size, BLAS's threads save an eigensolver less than their spinning costs (pca-all)."""

# Products on a device. These, and DEVICE above, are estimates that no GPU has confirmed.

MIN_TENSOR_CORE_SHORTFALL = 1e-4
"""TF32 keeps 11 bits of a value, and tensor cores round their sums towards zero. That hardly moves
the axes, but can move a variance by more than the default tolerance allows."""
RUN_ROWS = 4096
"""Rows that are added up in float32 at a time."""
MIN_PANELLED = 2**34
"""The multiplications from which skipping the upper triangle repays its further calls."""
MIN_ON_TENSOR_CORES = 2**33
"""The multiplications from which tensor cores repay splitting the rows."""
MIN_FACTORED_ON_DEVICE, MIN_DIAGONALISED_ON_DEVICE = 1024, 256
"""The widths from which logistic regression's covariance is worth a trip to the device."""


def panel_columns(width: int) -> int:
    return max(256, width // 1024 * 256)


# PCA

ALWAYS_COVARIANCE, STREAMED_COVARIANCE = 128, 8192
"""Up to these widths a covariance serves any number of rows: in memory, and streamed."""
MAX_EXTRA_COLUMNS = 512
"""Mapping axes back from the Gram matrix costs more than so many more columns (pca-wide-all)."""
THIN_BLOCK = 4
"""Up to so many vectors are multiplied as rows (svd-sparse-k8 1.3x)."""
LANCZOS_SHARE = 0.62
"""Lanczos gives up after products with this share of the columns (pca-flat)."""

# Lanczos on the rows (pca-k2 1.4x; 10,000 x 3,072, k=4: 4x), from measured nanoseconds.
PASS_IN_CACHE, PASS_FROM_MEMORY, CASTING, FIRST_PASS, MAPPING = 0.11, 0.21, 0.2, 0.15, 0.6
"""For each value: a pass, a cast, and what the first pass and a Gram matrix take beyond that."""
MULTIPLYING, EACH_ENTRY, EACH_PASS = 0.003, 5, 15_000
"""For each multiplication and each entry of the square matrix, and to set up a pass."""
CACHED_BYTES = 2**24
PILOT_FROM_ROWS, PILOT_SHARE, MIN_PILOT_ROWS = 8192, 32, 512
"""Rows. A sample shows cheaply whether the spectrum is too flat (pca-flat with k=2)."""

MIN_SAMPLED_SHORTFALL, SURVEY_COLUMNS, CHECK_ROWS_PER_COLUMN = 1e-5, 100, 10
"""Sampling (pca-200k-tol 2.6x) costs the covariance of so many columns, and rows for a check."""

MIN_INT8_COLUMNS, ROWS_PER_PILOT_ROW = 512, 80
"""Narrower rows do not repay rounding to 8 bits (200,000 x 384), nor fewer rows its forecast."""
INT8_ROWS_IN_RANGE, INT8_AIM, MAX_INT8_FORECAST = (0.94, 0.995), 0.8, 0.9
"""The range widens until the forecast is this share of `tol`; past the last, a try would likely
be wasted (pca-flat 1.5x)."""

FORMED_SIZE = 128
"""Up to this size, sparse rows' square matrix is formed rather than iterated on."""
LONG_ROW = 64
"""Sparse rows of fewer values are sorted by length (svd-sparse-k8 1.7x)."""
MAX_BY_PAIRS = 32
"""Up to this k, SciPy multiplies two vectors one by one (svd-sparse-k8 1.3x)."""

# Logistic regression

MOST_HELD = 2**25
"""The most values that are copied into memory as a sample."""
MAX_UNKNOWNS, TINY_NEWTON = 4096, 1.5e7
"""Newton's method is possible, and at so few operations a step is first (sweep of digits 1.1x)."""
MIN_COLUMNS_PER_ROW, MAX_SPANNED_ROWS = 2.5, 2000
"""Such rows are solved in their own span (logistic-wide 1.7x)."""
FOLDED_SHARE = 0.8
"""Rare columns are folded if that leaves under this share (logistic-sparse 1.8x)."""
MANY_CLASSES = 8
"""Fewer use Cholesky factors (logistic-bert 1.5x); more, a block each (sweep-banking 1.4x)."""
COUPLED_CLASSES = 300
"""With more classes than this plus the columns, their coupling costs more than the passes that it
saves (logistic-2000-classes)."""
BLOCK_ROWS, NARROW_BLOCK_ROWS, MASS_PER_BLOCK_ROW = 64, 192, 1 / 3
"""The rows in a class's block, or in one of no more columns than that. They help once the class's
p (1 - p) adds up to under the last number times as many (logistic-clinc)."""
WORTH, WORTH_BESIDE_LOW_RANK = 80, 30
"""The evaluations that correlated columns add, or add to a low-rank model (5,000 x 4,096: 3x)."""
PROBE_ROWS = 512
"""So many rows show whether the columns are correlated at all (logistic-scores 1.4x)."""
MIN_ROWS_ALONG_LOGITS = 2000
"""For the true Hessian along the logits (logistic-scores 1.5x, logistic-separable 2.4x)."""
FIRST_STEP_CLASSES, FIRST_STEP_VALUES = 10, 2**21
"""The most classes and fewest values for a start along the first step (logistic-scores 2x)."""
CLASS_MEANS_LOSS = 0.5
"""More classes start from their means, if that leaves under this share of the loss (logistic-clinc;
logistic-150-classes is quicker without)."""
SAMPLE_SHARE, ROWS_PER_UNKNOWN = 1 / 24, 100
"""So small a sample with so many rows is solved first (logistic-narrow 1.6x)."""
ROWS_IF_STREAMED, ROWS_FOR_A_HESSIAN = 3, 12
"""Rows an unknown at which a sample of streamed rows gives the start, and also the Hessian."""
DUAL_SHARE, DUAL_ROWS_PER_CLASS, MIN_SAVED_IN_DUAL = 1 / 32, 16, 2e7
"""The rows whose probabilities the duality gap moves, if leaving out the rest saves so much."""
MAX_DUAL_SHARE, DUAL_ROWS_PER_COLUMN, DUAL_STEPS = 1 / 6, 8, 12
"""If so few rows are enough for it, they take a Newton step first (logistic-raw 1.4x)."""
ROUNDING_SHARE = 0.5
"""If float32's rounding takes more of the tolerance, the fit ends in float64."""
CHEAP_NEWTON, NEWTON_PASSES = 1e11, 50
"""The Hessian is formed within so many operations, or the passes that a step takes without it."""
NEWTON_AFTER, MIN_BEFORE_NEWTON = 8, 60
"""L-BFGS may cost so many Newton steps, or so many iterations, before it hands over."""
