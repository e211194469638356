"""Results that people look at and work in: the page, tables of labels and sorted copies."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
