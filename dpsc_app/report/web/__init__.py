"""The page's markup, styles and scripts, which :mod:`dpsc_app.report.page` joins."""
