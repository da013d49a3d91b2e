"""Pictures of models. Each function draws on `ax`, or on a new figure, and returns the axes."""

from symfeat.plots._boundary import boundary
from symfeat.plots._calibration import calibration
from symfeat.plots._candidates import errors, front
from symfeat.plots._curve import curve
from symfeat.plots._effects import effects
from symfeat.plots._residuals import qq, residuals

__all__ = ["boundary", "calibration", "curve", "effects", "errors", "front", "qq", "residuals"]
