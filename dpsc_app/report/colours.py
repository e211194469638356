"""A colour for each cluster number, the same in the page and in the plots."""

import colorsys

# Of middle lightness, so that each shows on white and on a dark page.
FIRST = (
    *("#3f7fdb", "#f08a24", "#2fa866", "#e0474c", "#9467d6", "#1fb5c4"),
    *("#e56bb5", "#b5b122", "#a5683f", "#7d8ba1", "#7cc74f", "#b3378a"),
)
GOLDEN_RATIO = 0.618034
COLOURS = 120


def cluster_colour(number: int) -> str:
    """Past the first few, step the hue so that neighbouring numbers differ most."""
    number %= COLOURS
    if number < len(FIRST):
        return FIRST[number]
    rgb = colorsys.hls_to_rgb(number * GOLDEN_RATIO % 1, (0.38, 0.5, 0.64)[number % 3], 0.6)
    return "#" + bytes(round(255 * part) for part in rgb).hex()
