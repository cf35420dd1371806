"""Where sources are on the sky, and their names."""

import re
from typing import NamedTuple

from visinfer.errors import VisinferError
from visinfer.vlbi.sky import separation_deg

SAME_SOURCE_DEG = 0.01


class Pointing(NamedTuple):
    """In J2000."""

    name: str
    ra_hours: float
    dec_deg: float

    def degrees_from(self, ra_hours: float, dec_deg: float) -> float:
        return separation_deg(self.ra_hours, self.dec_deg, ra_hours, dec_deg)


M87 = Pointing("M87", 12.513728717168174, 12.39112323919932)
SGR_A = Pointing("SGRA", 17.7611211, -29.0078431)
_OTHERS = Pointing("3C279", 12.9364352, -5.7893124), Pointing("OJ287", 8.9135764, 20.1085113)
_M87_NAMES = ("MESSIER87", "3C274", "VIRGOA", "VIRA", "NGC4486", "1228126", "B1228126", "J12301223")
_BY_NAME = {each.name: each for each in (M87, SGR_A, *_OTHERS)} | dict.fromkeys(_M87_NAMES, M87)


def position_of(name: str) -> tuple[float, float]:
    """Right ascension in hours and declination, for files that give only a name."""
    if not (found := _BY_NAME.get(re.sub(r"[^A-Z0-9]", "", name.upper()))):
        raise VisinferError(f"the position of the source {name!r} is not known, and the file does not give it")
    return found.ra_hours, found.dec_deg
