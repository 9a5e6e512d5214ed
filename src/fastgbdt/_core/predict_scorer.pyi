from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from fastgbdt._core.predict import Predictor
from fastgbdt._core.predict_links import Link

class Scorer:
    def __init__(
        self,
        predictor: Predictor,
        link: Link,
        offset_column: int | None,
        max_plain_rows: int | None,
    ) -> None: ...
    def is_plain(self, table: Any, /) -> bool: ...
    def predict(self, matrix: Any, n_threads: int, /) -> NDArray[Any]: ...
    def stages(self, matrix: Any, n_threads: int) -> Iterator[NDArray[Any]]: ...
