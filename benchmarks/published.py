"""ACC, NMI and purity in %, as the papers print them."""

DPSC = {
    "mnist:1k": (82.5, 80.1, 85.7),
    "mnist:5k": (81.7, 79.2, 83.6),
    "mnist:10k": (80.6, 79.1, 84.3),
    "pie5:5": (96.7, 98.2, 98.1),
    "pie5:10": (95.7, 97.5, 97.2),
    "pie5:20": (93.8, 96.2, 95.2),
    "coil20": (97.5, 97.9, 97.5),
    "coil100": (75.4, 75.9, 75.9),
}
OTHERS = {"orl": (86.0,), "yaleb": (97.3,), "usps": (98.7,)}  # DSC-Net, DSC-Net, DEC-DA
FOREST = {  # the better of the paper's two methods
    "pie27": (82.3, 89.7),
    "coil20": (79.3,),
    "mnist:10k": (77.1, 89.8),
}
SUITES = {  # the best published mean ARI, with k given
    "suite-shapes": ("34 shapes of Gagolewski's suite", "93 (Lumbermark, published)"),
    "suite-tables": ("41 public tables", "38.2 (CLUBench's best, published)"),
}
