from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

class Link:
    def __init__(self, name: str, *, flat: bool = False, classes: ArrayLike = ()) -> None: ...
    def apply(self, raw: NDArray[np.float64]) -> NDArray[Any]: ...
