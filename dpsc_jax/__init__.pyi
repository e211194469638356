from .devices import sharded as sharded
from .estimator import DPSC as DPSC
from .settings import PRESETS as PRESETS
from .settings import Settings as Settings
