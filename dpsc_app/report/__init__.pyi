from .notebook import Report as Report
from .notebook import report as report
from .page import render_report as render_report
