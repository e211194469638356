"""Families of related data sets. A scorer is tested only on families that it was not trained on."""

import zlib

FOLD_COUNT = 4
FAMILIES = {
    "digits": ("mnist", "usps", "digit", "pendigits", "optical_recognition", "pen_based"),
    "faces": ("orl", "pie", "yaleb", "extyaleb"),
    "objects": ("coil",),
    "news": ("bbc",),
    "intents": ("banking77",),
    "cells": ("sc_", "pollen"),
    "motion": ("hopkins",),
    "segments": ("segment", "image_segmentation", "statlog_image"),
    "breast cancer": ("wdbc", "breast_cancer"),
    "glass": ("glass",),
    "heart": ("heart_attack", "cardiovascular"),
    "beans": ("drybean", "date_fruit", "pistachio", "raisin"),
    "spectra": ("satimage", "salinas"),
    "definitions": ("wordnet", "foldoc"),
    "packages": ("debian",),
}


def get_family(set_name: str) -> str:
    """Return the family of a set such as ``mnist:1k`` or ``suites/tables/iris``."""
    base = set_name.partition(":")[0].rpartition("/")[2]
    return next((name for name, prefixes in FAMILIES.items() if base.startswith(prefixes)), base)


def get_fold(family: str) -> int:
    """Return the fold whose scorer is trained without ``family``."""
    if family in FAMILIES:
        return list(FAMILIES).index(family) % FOLD_COUNT
    return zlib.crc32(family.encode()) % FOLD_COUNT
