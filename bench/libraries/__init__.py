"""One adapter for each library, through its fastest ordinary interface."""

from bench.libraries.base import Library, Unsupported
from bench.libraries.lightgbm import LightGBM, LightGBMQuantised
from bench.libraries.others import CatBoost, OneDAL, Shap, Sklearn, SklearnClassic
from bench.libraries.ours import Fastgbdt, FastgbdtExact
from bench.libraries.xgboost import Hessboost, XGBoost, XGBoostExact

__all__ = ["LIBRARIES", "Library", "Unsupported"]

LIBRARIES: dict[str, type[Library]] = {
    "fastgbdt": Fastgbdt,
    "fastgbdt-exact": FastgbdtExact,
    "hessboost": Hessboost,
    "onedal": OneDAL,
    "lightgbm": LightGBM,
    "lightgbm-quantised": LightGBMQuantised,
    "xgboost": XGBoost,
    "xgboost-exact": XGBoostExact,
    "catboost": CatBoost,
    "sklearn": Sklearn,
    "sklearn-classic": SklearnClassic,
    "shap": Shap,
}
