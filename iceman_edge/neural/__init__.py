"""A neural intrusion detector for flow tables, guarded by a learned evasion detector.

After Nguyen, Do, Phan and Pham, "An interpretable approach for trustworthy intrusion detection
systems against evasion samples" (2023). Needs the `neural` extra; nothing else imports it.
"""

from importlib.util import find_spec

from iceman_edge.errors import InputError

_EXTRA = ("torch", "shap", "art", "imblearn", "safetensors")


def require_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise InputError(
            f"the neural detector needs {', '.join(missing)}: pip install 'iceman-edge[neural]'"
        )
