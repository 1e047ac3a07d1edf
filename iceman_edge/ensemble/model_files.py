"""Model files that can be read without running code from them."""

import re
import zipfile
from pathlib import Path
from typing import Any

from iceman_edge.errors import InputError

_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib", ".sav"}
_SAFE_WAYS = (
    'save it with skops.io.dump(model, "model.skops") for scikit-learn, '
    'model.save_model("model.json") for XGBoost, or booster.save_model("model.txt") for LightGBM'
)
# What scikit-learn's tree ensembles hold beyond the types that skops trusts on its own.
_TRUSTED = re.compile(
    r"sklearn\.(tree\._tree\.Tree|_loss\.(_loss|link|loss)\.[A-Z]\w+"
    r"|ensemble\._hist_gradient_boosting\.(binning\._BinMapper|predictor\.TreePredictor))"
)


def read_model(path: Path) -> Any:
    """The library's own object for a skops, XGBoost (JSON or UBJSON) or LightGBM file."""
    content = path.read_bytes()
    if content.startswith(b"PK"):
        return _skops(content)
    if content.startswith(b"{"):
        return _xgboost(content)
    if re.match(rb"tree\r?\n", content):
        return _lightgbm(content)
    if content.startswith(b"\x80") or _PICKLE_SUFFIXES.intersection(path.suffixes):
        raise InputError(f"a pickle can run any code, so it is not loaded; {_SAFE_WAYS}")
    raise InputError(f"not a model file that can be read; {_SAFE_WAYS}")


def _skops(content: bytes) -> Any:
    import skops.io

    try:
        unknown = skops.io.get_untrusted_types(data=content)
        refused = [name for name in unknown if not _TRUSTED.fullmatch(name)]
        model = None if refused else skops.io.loads(content, trusted=unknown)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"not a whole skops file ({type(error).__name__})") from error
    if refused:
        raise InputError(f"holds {refused[0]!r}, which is no part of a scikit-learn tree ensemble")
    return model


def _xgboost(content: bytes) -> Any:
    import xgboost

    try:
        return xgboost.Booster(model_file=bytearray(content))
    except (xgboost.core.XGBoostError, UnicodeDecodeError) as error:
        raise InputError("not a whole XGBoost model, as save_model writes it") from error


def _lightgbm(content: bytes) -> Any:
    try:
        import lightgbm
    except ImportError as error:
        raise InputError("checking a LightGBM model needs `pip install lightgbm`") from error
    # LightGBM ends the process on a file that is cut short, or whose tree offsets are wrong.
    if b"\nend of trees" not in content:
        raise InputError("not a whole LightGBM model")
    try:
        return lightgbm.Booster(model_str=re.sub(r"tree_sizes=.*\n|\r", "", content.decode()))
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise InputError("not a whole LightGBM model") from error
