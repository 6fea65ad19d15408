"""Detects a noise burst: a stream in which almost no document is an inlier of any cluster, old or new.

Any large set of random texts contains groups that share a word by coincidence. During a noise burst, active
clusters therefore admit no samples and absorb no stalled clusters, and only a group with an unusually high
term cohesion is promoted.
"""

from shoal.clusters.parameters import NoiseParameters

# An inlier scores at least as high as the median member, so half of a normal stream is inliers.
EXPECTED_INLIER_RATE = 0.5


def update_inlier_rate(
    inlier_rate: float, inlier_count: int, document_count: int, parameters: NoiseParameters
) -> float:
    """Return the exponential moving average `inlier_rate` after one more batch.

    The batch has `inlier_count` inliers among `document_count` documents. `parameters` sets the window.
    """
    if not document_count:
        return inlier_rate
    decay = (1 - 1 / parameters.inlier_rate_window) ** document_count
    return decay * inlier_rate + (1 - decay) * inlier_count / document_count


def is_noise_burst(inlier_rate: float, parameters: NoiseParameters) -> bool:
    """Return whether `inlier_rate` is below `parameters.burst_inlier_rate`."""
    return inlier_rate < parameters.burst_inlier_rate
