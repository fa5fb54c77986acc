"""Progress bars for long work."""

import logging
import sys
from collections.abc import Iterable

from tqdm import tqdm


def progress[Item](items: Iterable[Item], title: str, total: int | None = None, done: int = 0) -> Iterable[Item]:
    """Shows the time left whenever the `gpuforest` logger shows progress; seldom when writing to a log file."""
    quiet = not logging.getLogger("gpuforest").isEnabledFor(logging.INFO)
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        items,
        title,
        total,
        leave=False,
        initial=done,
        disable=quiet,
        delay=1,
        mininterval=interval,
        maxinterval=60,
    )
